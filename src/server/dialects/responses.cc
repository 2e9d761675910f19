// POST /v1/responses
#include "server/dialect.h"
#include "server/dialects/responses_request.h"

namespace longskim {
namespace {

class ResponseReply final : public Dialect {
 public:
  ResponseReply(const ServedModel& model, const RequestField& body)
      : Dialect(model, body, "resp_") {
    ResponsesRequest request = read_responses_request(body);
    Task& task = tasks.emplace_back(read_chat_task(model, request.chat));
    task.warnings.insert(task.warnings.end(), request.warnings.begin(), request.warnings.end());
    custom_tools_ = std::move(request.custom_tools);
    settings_ =
        object({{"tools", body["tools"] ? body["tools"].copy() : array()},
                {"tool_choice", body["tool_choice"] ? body["tool_choice"].copy() : Out("auto")},
                {"parallel_tool_calls", !task.one_call_only}});
  }

  void open() override {
    send_event("created", object({{"response", response("in_progress")}}));
    keep_alive({});
  }

  void begin_part(const Result& result) override {
    const Part& part = result.parts.back();
    index_ = result.parts.size() - 1;
    JsonValue item = item_of(part, index_, "in_progress");
    if (part.kind != Part::Kind::kCall) item.set("content", array());
    send_event("output_item.added", object({{"output_index", index_}, {"item", item}}));
    if (part.kind != Part::Kind::kCall)
      send_inner(part, "content_part.added", "part", content_of(part));
  }

  void extend_part(const Result& result, const std::string& text) override {
    const Part& part = result.parts.back();
    // A custom tool's text is known only once its JSON is whole.
    send_inner(part, stem_of(part) + ".delta", "delta", Out(is_custom(part) ? "" : text));
  }

  void end_part(const Result& result) override {
    const Part& part = result.parts.back();
    if (is_custom(part)) {
      send_inner(part, stem_of(part) + ".delta", "delta", Out(input_of(part)));
      send_inner(part, stem_of(part) + ".done", "input", Out(input_of(part)));
    } else {
      send_inner(part, stem_of(part) + ".done",
                 part.kind == Part::Kind::kCall ? "arguments" : "text", Out(part.text));
    }
    if (part.kind != Part::Kind::kCall)
      send_inner(part, "content_part.done", "part", content_of(part));
    send_event("output_item.done", object({{"output_index", index_},
                                           {"item", item_of(part, index_, status_of(result))}}));
  }

  // Codex does not count comments as signs of life.
  void keep_alive(const Result& result) override {
    if (result.progress.finish) return;
    if (!result.parts.empty()) return extend_part(result, "");
    send_event("in_progress", object({{"response", response("in_progress")}}));
  }

  void end_task(const Result& result) override {
    send_event(status_of(result), object({{"response", whole({&result, 1})}}));
  }

  void fail(const ApiError& error) override {
    JsonValue failed = response("failed");
    failed.set("error", object({{"code", "server_error"}, {"message", valid_text(error.what())}}));
    send_event("failed", object({{"response", failed}}));
  }

  JsonValue whole(std::span<const Result> results) override {
    const Result& result = results[0];
    const std::string status = status_of(result);
    JsonValue reply = response(status);
    JsonValue output = array();
    for (const Part& part : result.parts) {
      output.items.push_back(
          item_of(part, output.items.size(), &part == &result.parts.back() ? status : "completed"));
    }
    reply.set("output", output);
    if (status == "incomplete")
      reply.set("incomplete_details", object({{"reason", "max_output_tokens"}}));
    reply.set(
        "usage",
        object(
            {{"input_tokens", result.progress.prompt_tokens},
             {"output_tokens", result.tokens},
             {"total_tokens", result.progress.prompt_tokens + result.tokens},
             {"input_tokens_details", object({{"cached_tokens", result.progress.reused_tokens}})},
             {"output_tokens_details", object({{"reasoning_tokens", result.reasoning_tokens}})}}));
    return with_report(reply, result);
  }

 private:
  static std::string status_of(const Result& result) {
    return result.is_cut() ? "incomplete" : "completed";
  }

  bool is_custom(const Part& part) const { return custom_tools_.contains(part.name); }

  static std::string input_of(const Part& call) {
    const std::optional<JsonValue> arguments = JsonValue::try_parse(call.text);
    const JsonValue* input = arguments ? arguments->find("input") : nullptr;
    return input ? input->text : call.text;
  }

  std::string stem_of(const Part& part) const {
    if (part.kind == Part::Kind::kCall)
      return is_custom(part) ? "custom_tool_call_input" : "function_call_arguments";
    return part.kind == Part::Kind::kText ? "output_text" : "reasoning_text";
  }

  JsonValue content_of(const Part& part) const {
    JsonValue content = object({{"type", stem_of(part)}, {"text", part.text}});
    if (part.kind == Part::Kind::kText) content.set("annotations", array());
    return content;
  }

  std::string item_id(size_t index) const { return fmt::format("item_{}_{}", index, id_); }

  JsonValue item_of(const Part& part, size_t index, const std::string& status) const {
    JsonValue item;
    if (part.kind == Part::Kind::kReasoning) {
      item = object(
          {{"type", "reasoning"}, {"summary", array()}, {"content", array({content_of(part)})}});
    } else if (part.kind == Part::Kind::kText) {
      item = object(
          {{"type", "message"}, {"role", "assistant"}, {"content", array({content_of(part)})}});
    } else {
      item = is_custom(part) ? object({{"type", "custom_tool_call"}, {"input", input_of(part)}})
                             : object({{"type", "function_call"}, {"arguments", part.text}});
      item.set("call_id", Out(part.id));
      item.set("name", Out(part.name));
      if (!part.name_space.empty()) item.set("namespace", Out(part.name_space));
    }
    item.set("id", Out(item_id(index)));
    item.set("status", Out(status));
    return item;
  }

  JsonValue response(const std::string& status) const {
    JsonValue made = object({{"id", id_},
                             {"object", "response"},
                             {"created_at", created_},
                             {"model", model_.name},
                             {"status", status},
                             {"output", array()},
                             {"error", nullptr},
                             {"incomplete_details", nullptr},
                             {"store", false}});
    for (const JsonValue& setting : settings_.items) made.set(setting.key, setting);
    return made;
  }

  void send_event(const std::string& name, JsonValue event) {
    event.set("type", Out("response." + name));
    event.set("sequence_number", Out(events_++));
    send_named(event);
  }

  void send_inner(const Part& part, const std::string& name, const char* field,
                  const JsonValue& value) {
    JsonValue event =
        object({{"item_id", item_id(index_)}, {"output_index", index_}, {field, value}});
    if (part.kind != Part::Kind::kCall) event.set("content_index", Out(0));
    if (name.starts_with("output_text")) event.set("logprobs", array());
    if (name == "function_call_arguments.done") event.set("name", Out(part.name));
    send_event(name, std::move(event));
  }

  std::set<std::string> custom_tools_;
  JsonValue settings_;  // of the request, which a response repeats
  size_t index_ = 0;    // of the open item
  int64_t events_ = 0;
};

}  // namespace

std::unique_ptr<Dialect> read_response_request(const ServedModel& model, const JsonValue& body) {
  return std::make_unique<ResponseReply>(model, RequestField(body));
}

}  // namespace longskim
