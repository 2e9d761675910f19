#include "engine/chat_request.h"

#include "base/error.h"
#include "text/grammar/reply_shape.h"

namespace longskim {

Request chat_request(const ChatFormat& format, const Tokenizer& tokenizer,
                     const GenerationDefaults& defaults, const Chat& chat,
                     std::vector<std::string>& warnings) {
  EncodedPrompt prompt = format.render(chat).encode(tokenizer);
  warnings.insert(warnings.end(), prompt.warnings.begin(), prompt.warnings.end());
  Request request{.prompt = std::move(prompt.ids),
                  .sampling = defaults.sampling,
                  .stop_tokens = format.stop_tokens(tokenizer)};
  request.stop_tokens.insert(request.stop_tokens.end(), defaults.stop_tokens.begin(),
                             defaults.stop_tokens.end());
  const ReplyShape shape(format, tokenizer, chat);
  if (!chat.partial_reply) request.unstable_tail = shape.unstable_tail();
  const std::shared_ptr<OutputParser> parser =
      chat.partial_reply ? nullptr : format.parser(chat, tokenizer);
  request.as_returned = [shape, parser](std::span<const TokenId> reply, bool was_cut) {
    try {
      return parser ? shape.as_returned(reply, *parser, was_cut) : std::vector<TokenId>();
    } catch (const Error&) {  // the format cannot write it, so it will not come back
      return std::vector<TokenId>();
    }
  };
  return request;
}

}  // namespace longskim
