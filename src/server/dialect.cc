#include "server/dialect.h"

#include <ctime>
#include <random>

namespace longskim {

std::string Result::joined(Part::Kind kind) const {
  std::string text;
  for (const Part& part : parts) {
    if (part.kind == kind) text += part.text;
  }
  return text;
}

Dialect::Dialect(const ServedModel& model, const RequestField& body, std::string_view id_prefix)
    : streams(body["stream"].flag() == true),
      shows_progress(body["return_progress"].flag() == true),
      model_(model),
      id_(random_id(id_prefix)),
      created_(std::time(nullptr)) {}

void Dialect::send(const JsonValue& data) const {
  write(fmt::format("data: {}\n\n", data.dump_compact()));
}

void Dialect::send_named(const JsonValue& data) const {
  write(fmt::format("event: {}\ndata: {}\n\n", data.find("type")->text, data.dump_compact()));
}

std::string random_id(std::string_view prefix) {
  std::random_device bits;
  return fmt::format("{}{:08x}{:08x}{:08x}", prefix, bits(), bits(), bits());
}

JsonValue Dialect::with_report(JsonValue reply, const Result& result) const {
  reply.set("system_fingerprint", Out(model_.fingerprint));
  const Progress& progress = result.progress;
  JsonValue stages = object({});
  for (size_t i = 0; i < kStageNames.size(); ++i)
    stages.set(kStageNames[i], Out(result.stages.seconds[i]));
  JsonValue warnings = array();
  for (const std::string& warning : result.warnings)
    warnings.items.push_back(Out(valid_text(warning)));
  if (!warnings.items.empty()) reply.set("warnings", warnings);
  reply.set("longskim",
            object({{"queue_seconds", progress.queue_seconds},
                    {"prefill_seconds", progress.prefill_seconds},
                    {"first_reasoning_token_seconds", result.first_reasoning_seconds},
                    {"first_answer_token_seconds", result.first_answer_seconds},
                    {"tokens_from_disk", progress.cache.tokens_from_disk},
                    {"cache_miss", progress.cache.miss.empty() ? Out() : Out(progress.cache.miss)},
                    {"stage_seconds", stages}}));
  return reply;
}

JsonValue openai_error(const ApiError& error) {
  const std::string message = valid_text(error.what());
  const std::string field = message.substr(0, message.find(": "));
  const bool names_a_field = error.status() == 400 && field.find(' ') == std::string::npos;
  const char* type = error.status() >= 500   ? "server_error"
                     : error.status() == 429 ? "rate_limit_error"
                                             : "invalid_request_error";
  return object({{"error", object({{"message", message},
                                   {"type", type},
                                   {"param", names_a_field ? Out(field) : Out()},
                                   {"code", error.code() ? Out(error.code()) : Out()}})}});
}

JsonValue anthropic_error(const ApiError& error) {
  static const std::map<int, const char*> kTypes = {
      {401, "authentication_error"}, {403, "permission_error"}, {404, "not_found_error"},
      {413, "request_too_large"},    {429, "rate_limit_error"}, {500, "api_error"},
      {503, "overloaded_error"}};
  const char* type =
      kTypes.contains(error.status()) ? kTypes.at(error.status()) : "invalid_request_error";
  return object({{"type", "error"},
                 {"error", object({{"type", type}, {"message", valid_text(error.what())}})}});
}

}  // namespace longskim
