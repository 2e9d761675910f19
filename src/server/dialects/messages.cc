// POST /v1/messages
#include "server/dialect.h"

namespace longskim {
namespace {

// Clients return it unread, and any is accepted.
constexpr const char* kSignature = "longskim";

class MessageReply final : public Dialect {
 public:
  MessageReply(const ServedModel& model, const JsonValue& body)
      : Dialect(model, RequestField(body), "msg_") {
    if (const RequestField limit = RequestField(body)["max_tokens"]; !limit)
      limit.refuse("a whole number");
    std::vector<std::string> warnings;
    Task& task = tasks.emplace_back(read_chat_task(model, message_request_as_chat(body, warnings)));
    task.warnings.insert(task.warnings.end(), warnings.begin(), warnings.end());
  }

  void open() override {
    Result none;
    none.progress.prompt_tokens = std::ssize(tasks[0].request.prompt);
    send_named(object({{"type", "message_start"}, {"message", message_of(none, ending({}, {}))}}));
  }

  void begin_part(const Result& result) override {
    if (open_ != result.parts.back().kind) open_block(result.parts.back());
  }

  void extend_part(const Result& /*result*/, const std::string& text) override {
    if (open_ == Part::Kind::kReasoning) send_delta("thinking_delta", "thinking", text);
    if (open_ == Part::Kind::kText) send_delta("text_delta", "text", text);
    if (open_ == Part::Kind::kCall) send_delta("input_json_delta", "partial_json", text);
  }

  void end_part(const Result& /*result*/) override { close_block(); }

  // Claude Code does not count pings as signs of life.
  void keep_alive(const Result& result) override {
    const bool thinks = tasks[0].parser->channel() != OutputParser::Channel::kAnswer;
    if (result.progress.finish) return;
    if (!open_) open_block({thinks ? Part::Kind::kReasoning : Part::Kind::kText});
    extend_part(result, "");
  }

  void end_task(const Result& result) override {
    close_block();
    send_named(with_report(
        object(
            {{"type", "message_delta"}, {"delta", ending_of(result)}, {"usage", usage_of(result)}}),
        result));
    send_named(object({{"type", "message_stop"}}));
  }

  void fail(const ApiError& error) override { send_named(anthropic_error(error)); }

  JsonValue whole(std::span<const Result> results) override {
    return with_report(message_of(results[0], ending_of(results[0])), results[0]);
  }

 private:
  static JsonValue block_of(const Part& part) {
    if (part.kind == Part::Kind::kText) return object({{"type", "text"}, {"text", part.text}});
    if (part.kind == Part::Kind::kReasoning) {
      return object({{"type", "thinking"},
                     {"thinking", part.text},
                     {"signature", part.text.empty() ? "" : kSignature}});
    }
    const std::optional<JsonValue> input = JsonValue::try_parse(part.text);
    return object({{"type", "tool_use"},
                   {"id", part.id},
                   {"name", part.name},
                   {"input", input && input->is_object() ? *input : object({})}});
  }

  void open_block(const Part& part) {
    close_block();
    open_ = part.kind;
    send_named(object(
        {{"type", "content_block_start"}, {"index", blocks_}, {"content_block", block_of(part)}}));
  }

  void send_delta(const char* type, const char* field, const std::string& text) {
    send_named(object({{"type", "content_block_delta"},
                       {"index", blocks_},
                       {"delta", object({{"type", type}, {field, text}})}}));
  }

  void close_block() {
    if (open_ == Part::Kind::kReasoning) send_delta("signature_delta", "signature", kSignature);
    if (open_) send_named(object({{"type", "content_block_stop"}, {"index", blocks_++}}));
    open_.reset();
  }

  static JsonValue ending(const Out& reason, const Out& sequence) {
    return object({{"stop_reason", reason}, {"stop_sequence", sequence}});
  }

  static JsonValue ending_of(const Result& result) {
    constexpr const char* kReasons[] = {"end_turn", "stop_sequence", "tool_use", "max_tokens",
                                        "model_context_window_exceeded"};
    return ending(kReasons[static_cast<size_t>(result.stop)],
                  result.stop == Stop::kStopString ? Out(result.stop_string) : Out());
  }

  static JsonValue usage_of(const Result& result) {
    return object(
        {{"input_tokens", result.progress.prompt_tokens - result.progress.reused_tokens},
         {"cache_read_input_tokens", result.progress.reused_tokens},
         {"cache_creation_input_tokens", 0},
         {"output_tokens", result.tokens},
         {"output_tokens_details", object({{"thinking_tokens", result.reasoning_tokens}})}});
  }

  JsonValue message_of(const Result& result, const JsonValue& its_ending) const {
    JsonValue content = array();
    for (const Part& part : result.parts) content.items.push_back(block_of(part));
    JsonValue message = object({{"id", id_},
                                {"type", "message"},
                                {"role", "assistant"},
                                {"model", model_.name},
                                {"content", content},
                                {"usage", usage_of(result)}});
    for (const JsonValue& field : its_ending.items) message.set(field.key, field);
    return message;
  }

  std::optional<Part::Kind> open_;
  size_t blocks_ = 0;  // that are closed
};

}  // namespace

std::unique_ptr<Dialect> read_message_request(const ServedModel& model, const JsonValue& body) {
  return std::make_unique<MessageReply>(model, body);
}

}  // namespace longskim
