// Reads a request to OpenAI's Responses API, which this server keeps no state for.
#pragma once

#include <set>

#include "text/chat/request_field.h"

namespace longskim {

struct ResponsesRequest {
  JsonValue chat;  // as a chat-completions request

  // These take free text, which the model sees as one string argument named "input".
  std::set<std::string> custom_tools;

  std::vector<std::string> warnings;
};

ResponsesRequest read_responses_request(const RequestField& body);

}  // namespace longskim
