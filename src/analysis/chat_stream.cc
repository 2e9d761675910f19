#include "analysis/chat_stream.h"

#include "base/http_client.h"
#include "checkpoint/hub/names.h"

namespace longskim {
namespace {

constexpr int64_t kMostStreamBytes = int64_t{1} << 30;  // an event takes 200 to 400 for each token

}  // namespace

Json GrowingMessage::json() const {
  Json message = {{"role", "assistant"}, {"content", content}};
  if (!reasoning.empty()) message["reasoning_content"] = reasoning;
  for (const auto& [index, call] : calls) {
    message["tool_calls"].push_back(
        {{"id", call.id.empty() ? fmt::format("call_{}", index) : call.id},
         {"type", "function"},
         {"function", {{"name", call.name}, {"arguments", call.arguments}}}});
  }
  return message;
}

void ChatStream::push(std::string_view bytes) {
  if ((bytes_ += std::ssize(bytes)) > kMostStreamBytes) throw Unreachable("the stream has no end");
  for (const char byte : bytes) {
    if (byte == '\n') {
      take_line(std::exchange(line_, ""));
    } else if (byte != '\r') {
      line_ += byte;
    }
  }
}

void ChatStream::finish() {
  push("\n");
  seconds = watch_.seconds();
  if (finish_reason.empty()) throw TransientFailure("the stream ended before the reply did");
}

void ChatStream::take_line(std::string_view line) {
  if (!line.starts_with("data:") || line.ends_with("[DONE]")) return;
  Json event;
  try {
    event = parse_json(line.substr(5), "the stream");
  } catch (const BadInput& error) {
    throw TransientFailure("{}", hub::printable(error.what()));
  }
  const std::string reason = text_in(event, "/choices/0/finish_reason");
  // DeepSeek and OpenRouter report a failure of their own as a reason to finish.
  if (!field_at(event, "/error").is_null() || reason == "error" ||
      reason == "insufficient_system_resource") {
    throw TransientFailure("the stream broke off ({})", hub::printable(line));
  }
  take_delta(field_at(event, "/choices/0/delta"));
  if (!reason.empty()) finish_reason = reason;
  if (fingerprint.empty()) fingerprint = text_in(event, "/system_fingerprint");
  for (const char* path : {"/usage", "/choices/0/usage"}) {  // Moonshot's is the second
    if (const Json found = field_at(event, path); found.is_object()) usage = found;
  }
}

void ChatStream::take_delta(const Json& delta) {
  message.reasoning += reasoning_of(delta);
  message.content += text_in(delta, "/content");
  for (const Json& piece : field_at(delta, "/tool_calls")) {
    const Json index = field_at(piece, "/index");
    GrowingMessage::Call& call =
        message.calls[index.is_number_integer() ? index.get<int64_t>() : std::ssize(message.calls)];
    if (call.id.empty()) call.id = text_in(piece, "/id");
    if (call.name.empty()) call.name = text_in(piece, "/function/name");
    call.arguments += text_in(piece, "/function/arguments");
  }
  if (!first_reasoning && !message.reasoning.empty()) first_reasoning = watch_.seconds();
  if (!first_answer && !(message.content.empty() && message.calls.empty())) {
    first_answer = watch_.seconds();
  }
}

}  // namespace longskim
