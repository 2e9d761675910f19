#include "text/chat/formats/smollm2.h"

#include "text/chat/formats/chatml.h"
#include "text/chat/formats/common.h"
#include "text/chat/formats/family.h"

namespace longskim {
namespace {

// Hugging Face's words, which the model was trained to see.
constexpr std::string_view kDefaultSystemPrompt =
    "You are a helpful AI assistant named SmolLM, trained by Hugging Face";

class SmolLm2Format : public ChatFormat {
 public:
  Prompt render(const Chat& chat) const override {
    refuse_tools(chat, "SmolLM2");
    Prompt prompt;
    warn_of_no_thinking(chat, "SmolLM2", prompt);
    if (!chat.messages.empty() && chat.messages.front().role != Role::kSystem) {
      chatml::write_turn(prompt, Role::kSystem, kDefaultSystemPrompt);
    }
    for (const Message& message : chat.messages) {
      chatml::write_turn(prompt, message.role, message.content.joined());
    }
    chatml::open_turn(prompt, Role::kAssistant);
    if (chat.partial_reply) prompt.text(chat.partial_reply->content.joined());
    return prompt;
  }

  std::vector<TokenId> stop_tokens(const Tokenizer& tokenizer) const override {
    return {tokenizer.control(chatml::kTurnEnd)};
  }

  std::unique_ptr<OutputParser> parser(const Chat& chat,
                                       const Tokenizer& tokenizer) const override {
    return make_parser({}, chat, tokenizer, /*thinks=*/false);
  }
};

bool fits(const ChatClues& clues) {
  return clues.model_type == "llama" && clues.template_has(kDefaultSystemPrompt);
}

}  // namespace

const ChatFamily kSmolLm2Chat = {"smollm2", fits, make_format<SmolLm2Format>};

std::string smollm2_chat_template() {
  return "{% if messages[0].role != 'system' %}<|im_start|>system\n" +
         std::string(kDefaultSystemPrompt) +
         "<|im_end|>\n{% endif %}"
         "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
         "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";
}

}  // namespace longskim
