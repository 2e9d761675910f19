// The conversation that `render` and `tokenize --chat` take on standard input.
#pragma once

#include "base/console.h"
#include "text/chat/request.h"
#include "text/documents.h"
#include "text/text_file.h"

namespace longskim {

inline JsonValue read_json_input() {
  const DecodedText input = decode_text(read_standard_input(), "standard input");
  if (input.warning) notice(*input.warning);
  return JsonValue::parse(input.text, "standard input");
}

// A chat-completions request, or just its list of messages. Prints what was left out of it.
inline Chat read_chat(JsonValue json) {
  if (json.is_array()) {
    JsonValue whole{JsonValue::Kind::kObject};
    whole.set("messages", std::move(json));
    json = std::move(whole);
  }
  ChatRequest request = read_chat_request(json);
  for (const std::string& warning : request.warnings) notice(warning);
  return std::move(request.chat);
}

}  // namespace longskim
