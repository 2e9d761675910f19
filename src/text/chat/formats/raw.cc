// No format at all: the messages' texts end to end, for the model to continue.
#include <fmt/core.h>

#include "base/error.h"
#include "text/chat/formats/common.h"
#include "text/chat/formats/family.h"

namespace longskim {
namespace {
namespace raw {

class RawFormat : public ChatFormat {
 public:
  Prompt render(const Chat& chat) const override {
    if (chat.involves_tools()) {
      throw BadInput(
          "tools: the raw format cannot write tools, calls or results. Leave them out, or use "
          "another --chat-format.");
    }
    Prompt prompt;
    if (chat.effort) {
      prompt.warn(fmt::format("effort '{}' has no effect: the raw format cannot tell the model",
                              effort_name(*chat.effort)));
    }
    for (const Message& message : chat.messages) prompt.text(message.content.joined());
    if (chat.partial_reply) prompt.text(chat.partial_reply->content.joined());
    return prompt;
  }

  std::vector<TokenId> stop_tokens(const Tokenizer&) const override { return {}; }

  std::unique_ptr<OutputParser> parser(const Chat& chat,
                                       const Tokenizer& tokenizer) const override {
    return make_parser({}, chat, tokenizer, /*thinks=*/false);
  }
};

// A chat model that is given raw text answers badly and shows no error, so this is never a guess.
bool fits(const ChatClues&) { return false; }

}  // namespace raw
}  // namespace

const ChatFamily kRawChat = {"raw", raw::fits, make_format<raw::RawFormat>};

}  // namespace longskim
