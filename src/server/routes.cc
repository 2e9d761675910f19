#include "server/routes.h"

#include <fmt/chrono.h>

#include <ctime>

#include "server/generation.h"

namespace longskim {
namespace {

JsonValue describe_model(const ServedModel& model) {
  static const int64_t kStarted = std::time(nullptr);
  return object({{"id", model.name},
                 {"object", "model"},
                 {"created", kStarted},
                 {"owned_by", "longskim"},
                 {"max_model_len", model.engine.context()},
                 {"type", "model"},  // this and the rest are for Anthropic's clients
                 {"display_name", model.name},
                 {"created_at", fmt::format("{:%FT%TZ}", fmt::gmtime(kStarted))}});
}

// Once a file has changed, no request can succeed, so a supervisor should restart the server.
JsonValue health_of(const Engine& engine) try {
  if (engine.route().checkpoint) engine.route().checkpoint->check_files();
  return object({{"status", "ok"}});
} catch (const ReadFailure&) {  // whose message names a path, and this route needs no key
  throw ApiError(503, "a file of the model has changed or cannot be read. Restart the server.");
}

JsonValue tokenize_request(const ServedModel& model, const JsonValue& body) {
  const RequestField field(body);
  std::vector<std::string> warnings;
  const std::vector<TokenId> ids = field["messages"]
                                       ? read_chat_task(model, body).request.prompt
                                       : read_prompt(model, field["prompt"], warnings);
  return object({{"count", ids.size()},
                 {"max_model_len", model.engine.context()},
                 {"tokens", array_of(ids)}});
}

JsonValue detokenize_request(const ServedModel& model, const JsonValue& body) {
  std::vector<std::string> warnings;
  std::string bytes;
  for (const TokenId id : read_prompt(model, RequestField(body)["tokens"], warnings))
    bytes += model.tokenizer.bytes(id);
  return object({{"prompt", valid_text(bytes)}});
}

JsonValue count_message_tokens(const ServedModel& model, const JsonValue& body) {
  std::vector<std::string> warnings;
  return object(
      {{"input_tokens",
        read_chat_task(model, message_request_as_chat(body, warnings)).request.prompt.size()}});
}

// DeepSeek's clients leave out /v1, or put /beta in its place.
const std::map<std::string_view, DialectReader*> kDialects = {
    {"/v1/chat/completions", read_chat_completion},   {"/chat/completions", read_chat_completion},
    {"/beta/chat/completions", read_chat_completion}, {"/v1/completions", read_completion},
    {"/v1/messages", read_message_request},           {"/v1/responses", read_response_request}};

const std::map<std::string_view, JsonValue (*)(const ServedModel&, const JsonValue&)> kQuestions = {
    {"/tokenize", tokenize_request},
    {"/detokenize", detokenize_request},
    {"/v1/messages/count_tokens", count_message_tokens}};

}  // namespace

void Routes::answer(Exchange& exchange) const {
  const std::string_view path = exchange.path();
  const auto reply = [&](const JsonValue& value) {
    exchange.reply(200, {{"Content-Type", "application/json"}}, value.dump_compact());
  };
  if (exchange.method() == "GET" || exchange.method() == "HEAD") {
    if (path == "/health") return reply(health_of(model.engine));
    if (path == "/metrics")
      return exchange.reply(200, {{"Content-Type", "text/plain; version=0.0.4"}}, metrics.text());
    if (path == "/v1/models")
      return reply(object({{"object", "list"}, {"data", array({describe_model(model)})}}));
    if (path.starts_with("/v1/models/")) return reply(describe_model(model));
  }
  if (!kDialects.contains(path) && !kQuestions.contains(path)) {
    throw ApiError(404, fmt::format("found no route for {} {}. An OpenAI client's base URL ends in "
                                    "/v1, and an Anthropic client's does not.",
                                    exchange.method(), path));
  }
  if (exchange.method() != "POST")
    throw ApiError(405, fmt::format("found {} {}, expected POST", exchange.method(), path));

  const JsonValue body = JsonValue::parse(exchange.read_body(), "the request");
  RequestField(body).object();
  if (kQuestions.contains(path)) return reply(kQuestions.at(path)(model, body));
  const std::unique_ptr<Dialect> dialect = kDialects.at(path)(model, body);
  for (Task& task : dialect->tasks) {
    if (amend) amend(task.request);
  }
  generate(exchange, *dialect, model, worker, metrics);
}

}  // namespace longskim
