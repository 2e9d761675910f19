// Reads the conversation out of a request to OpenAI's chat-completions API, with the extensions of
// DeepSeek, Moonshot, Z.ai and vLLM.
#pragma once

#include <string>
#include <vector>

#include "text/chat/chat.h"
#include "text/chat/json_value.h"

namespace longskim {

struct ChatRequest {
  Chat chat;
  std::vector<std::string> warnings;  // what was left out
};

// Reads only the fields that shape the prompt. Null counts as absent. Throws BadInput, with a
// message that starts with the field's path, such as "messages[2].role".
ChatRequest read_chat_request(const JsonValue& request);

}  // namespace longskim
