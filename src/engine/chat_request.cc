#include "engine/chat_request.h"

#include "text/grammar/reply_shape.h"

namespace longskim {

Request chat_request(const ChatFormat& format, const Tokenizer& tokenizer,
                     const GenerationDefaults& defaults, const Chat& chat,
                     std::vector<std::string>& warnings) {
  EncodedPrompt prompt = format.render(chat).encode(tokenizer);
  warnings.insert(warnings.end(), prompt.warnings.begin(), prompt.warnings.end());
  Request request{.prompt = std::move(prompt.ids),
                  .sampling = defaults.sampling,
                  .stop_tokens = format.stop_tokens(tokenizer),
                  .is_chat = true};
  request.stop_tokens.insert(request.stop_tokens.end(), defaults.stop_tokens.begin(),
                             defaults.stop_tokens.end());
  if (!chat.partial_reply)
    request.unstable_tail = ReplyShape(format, tokenizer, chat).unstable_tail();
  return request;
}

}  // namespace longskim
