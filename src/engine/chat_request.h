// How a chat becomes a request.
#pragma once

#include "engine/generation_defaults.h"
#include "engine/request.h"
#include "text/chat/format.h"

namespace longskim {

// The prompt and the stop tokens, with what the cache needs to know. Adds to `warnings`. The format
// and the tokenizer must outlive the request.
Request chat_request(const ChatFormat& format, const Tokenizer& tokenizer,
                     const GenerationDefaults& defaults, const Chat& chat,
                     std::vector<std::string>& warnings);

}  // namespace longskim
