// POST /v1/chat/completions
#include "server/dialects/choices.h"

namespace longskim {
namespace {

class ChatCompletion final : public ChoicesDialect {
 public:
  ChatCompletion(const ServedModel& model, const JsonValue& body)
      : ChoicesDialect(model, RequestField(body), "chatcmpl-", "chat.completion",
                       "chat.completion.chunk") {
    tasks.push_back(read_chat_task(model, body));
  }

  void open() override { send_delta(object({{"role", "assistant"}, {"content", ""}})); }

  void begin_part(const Result& result) override {
    if (result.parts.back().kind != Part::Kind::kCall) return;
    JsonValue call = call_of(result.parts.back());
    call.set("index", Out(calls_++));
    send_delta(object({{"tool_calls", array({call})}}));
  }

  void extend_part(const Result& result, const std::string& text) override {
    switch (result.parts.back().kind) {
      case Part::Kind::kReasoning:
        return send_delta(with_reasoning(object({}), text));
      case Part::Kind::kText:
        return send_delta(object({{"content", text}}), &result);
      case Part::Kind::kCall:
        const JsonValue call =
            object({{"index", calls_ - 1}, {"function", object({{"arguments", text}})}});
        return send_delta(object({{"tool_calls", array({call})}}));
    }
  }

 private:
  void send_delta(const JsonValue& delta, const Result* scored = nullptr) {
    send(chunk(object({{"delta", delta}}), scored));
  }

  JsonValue with_reasoning(JsonValue message, const std::string& text) const {
    for (const std::string& field : model_.reasoning_fields) message.set(field, Out(text));
    return message;
  }

  static JsonValue call_of(const Part& part) {
    JsonValue call =
        object({{"id", part.id},
                {"type", "function"},
                {"function", object({{"name", part.name}, {"arguments", part.text}})}});
    if (!part.name_space.empty()) call.set("namespace", Out(part.name_space));
    return call;
  }

  JsonValue silence() const override { return object({{"delta", object({})}}); }

  JsonValue all_of(const Result& result) const override {
    JsonValue calls = array();
    for (const Part& part : result.parts) {
      if (part.kind == Part::Kind::kCall) calls.items.push_back(call_of(part));
    }
    const std::string content = result.joined(Part::Kind::kText);
    JsonValue message =
        object({{"role", "assistant"},
                {"content", content.empty() && !calls.items.empty() ? Out() : Out(content)}});
    if (result.reasoning_tokens > 0)
      message = with_reasoning(message, result.joined(Part::Kind::kReasoning));
    if (!calls.items.empty()) message.set("tool_calls", calls);
    return object({{"message", message}});
  }

  JsonValue scored(TokenId id, double logprob) const {
    const std::string_view bytes = model_.tokenizer.bytes(id);
    return object({{"token", valid_text(bytes)},
                   {"logprob", logprob},
                   {"bytes", array_of(std::vector<uint8_t>(bytes.begin(), bytes.end()))}});
  }

  JsonValue logprobs(const Result& result, size_t first) const override {
    JsonValue content = array();
    for (const auto& [id, score] : std::span(result.scores).subspan(first)) {
      JsonValue others = array();
      for (const auto& [other, logprob] : score->likeliest)
        others.items.push_back(scored(other, logprob));
      content.items.emplace_back(scored(id, score->logprob)).set("top_logprobs", others);
    }
    return object({{"content", content}});
  }

  size_t calls_ = 0;
};

}  // namespace

std::unique_ptr<Dialect> read_chat_completion(const ServedModel& model, const JsonValue& body) {
  return std::make_unique<ChatCompletion>(model, body);
}

}  // namespace longskim
