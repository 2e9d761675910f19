#include "text/chat/formats/smollm2.h"

#include "text/chat/formats/chatml.h"
#include "text/chat/formats/common.h"
#include "text/chat/formats/family.h"

namespace longskim {
namespace {
namespace smollm2 {

// Hugging Face's words, which the model was trained to see.
constexpr std::string_view kDefaultSystemPrompt =
    "You are a helpful AI assistant named SmolLM, trained by Hugging Face";

// These are from SmolLM2-1.7B-Instruct's model card, since the template has no tools.
constexpr std::string_view kToolsHead =
    "You are an expert in composing functions. You are given a question and a set of possible "
    "functions. \nBased on the question, you will need to make one or more function/tool calls to "
    "achieve the purpose. \nIf none of the functions can be used, point it out and refuse to "
    "answer. \nIf the given question lacks the parameters required by the function, also point it "
    "out.\n\nYou have access to the following tools:\n<tools>";
constexpr std::string_view kToolsTail = R"(</tools>

The output MUST strictly adhere to the following format, and NO other text MUST be included.
The example format is as follows. Please make sure the parameter type is correct. If no function call is needed, please make the tool calls an empty list '[]'.
<tool_call>[
{"name": "func_name1", "arguments": {"argument1": "value1", "argument2": "value2"}},
... (more tool calls as required)
]</tool_call>)";
constexpr std::string_view kCallsStart = "<tool_call>";
constexpr std::string_view kCallsEnd = "</tool_call>";

void write_system_turn(const Chat& chat, Prompt& prompt) {
  JsonValue tools{JsonValue::Kind::kArray};
  for (const Tool* tool : chat.all_tools()) tools.items.push_back(tool->declaration);
  if (!tools.items.empty()) {
    chatml::open_turn(prompt, Role::kSystem);
    chatml::close_turn(prompt.text(kToolsHead).text(tools.dump()).text(kToolsTail));
  } else if (!chat.messages.empty() && chat.messages.front().role != Role::kSystem) {
    chatml::write_turn(prompt, Role::kSystem, kDefaultSystemPrompt);
  }
}

// The model card does not show results. They are written as the user's words.
void write_message(const Message& message, Prompt& prompt) {
  chatml::open_turn(prompt, message.role == Role::kTool ? Role::kUser : message.role);
  prompt.text(message.content.joined());
  if (!message.calls.empty()) prompt.text(kCallsStart);
  for (const ToolCall& call : message.calls) {
    prompt.text(&call == &message.calls.front() ? "[" : ", ");
    prompt.text("{\"name\": ").text(json_quoted(call.name));
    prompt.text(", \"arguments\": ").text(call.arguments).text("}");
  }
  if (!message.calls.empty()) prompt.text("]").text(kCallsEnd);
  chatml::close_turn(prompt);
}

class SmolLm2Format : public ChatFormat {
 public:
  Prompt render(const Chat& chat) const override {
    Prompt prompt;
    warn_of_no_thinking(chat, "SmolLM2", prompt);
    warn_of_results_out_of_order(chat, "SmolLM2", prompt);
    write_system_turn(chat, prompt);
    for (const Message& message : chat.messages) write_message(message, prompt);
    chatml::open_turn(prompt, Role::kAssistant);
    if (chat.partial_reply) prompt.text(chat.partial_reply->content.joined());
    return prompt;
  }

  std::vector<TokenId> stop_tokens(const Tokenizer& tokenizer) const override {
    return {tokenizer.control(chatml::kTurnEnd)};
  }

  std::unique_ptr<OutputParser> parser(const Chat& chat,
                                       const Tokenizer& tokenizer) const override {
    ReplySyntax syntax{.call_style = CallStyle::kEnvelopeList};
    if (chat.involves_tools() && chat.tool_choice != ToolChoice::kNone) {
      syntax.words = {{kCallsStart, Cue::kOpenCall}, {kCallsEnd, Cue::kCloseCall}};
    }
    return make_parser(syntax, chat, tokenizer, /*thinks=*/false);
  }
};

bool fits(const ChatClues& clues) {
  return clues.model_type == "llama" && clues.template_has(kDefaultSystemPrompt);
}

}  // namespace smollm2
}  // namespace

const ChatFamily kSmolLm2Chat = {"smollm2", smollm2::fits, make_format<smollm2::SmolLm2Format>};

std::string smollm2_chat_template() {
  return "{% if messages[0].role != 'system' %}<|im_start|>system\n" +
         std::string(smollm2::kDefaultSystemPrompt) +
         "<|im_end|>\n{% endif %}"
         "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
         "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";
}

}  // namespace longskim
