// Moonshot's Kimi Linear: K2's turns with no thinking, and tools declared as JSON.
#include "text/chat/formats/common.h"
#include "text/chat/formats/family.h"
#include "text/chat/formats/kimi_k2.h"

namespace longskim {
namespace {
namespace kimi_linear {

class KimiLinearFormat : public ChatFormat {
 public:
  Prompt render(const Chat& chat) const override {
    Prompt prompt;
    warn_of_no_thinking(chat, "Kimi Linear", prompt);
    const std::vector<const Tool*> tools = chat.all_tools();
    kimi_k2::write_chat(chat, tools.empty() ? "" : compact_declarations(tools), {}, prompt);
    return prompt;
  }

  std::vector<TokenId> stop_tokens(const Tokenizer& tokenizer) const override {
    return kimi_k2::stop_tokens(tokenizer);
  }

  std::unique_ptr<OutputParser> parser(const Chat& chat,
                                       const Tokenizer& tokenizer) const override {
    return make_parser(kimi_k2::reply_syntax(), chat, tokenizer, /*thinks=*/false);
  }
};

bool fits(const ChatClues& clues) { return clues.model_type == "kimi_linear"; }

}  // namespace kimi_linear
}  // namespace

const ChatFamily kKimiLinearChat = {"kimi-linear", kimi_linear::fits,
                                    make_format<kimi_linear::KimiLinearFormat>};

}  // namespace longskim
