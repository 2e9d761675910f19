#include "server/dialects/choices.h"

namespace longskim {
namespace {

const char* finish_reason_of(const Result& result) {
  if (result.stop == Stop::kCalls) return "tool_calls";
  return result.is_cut() ? "length" : "stop";
}

JsonValue usage_of_choices(std::span<const Result> results) {
  int64_t prompt = 0, cached = 0, reply = 0, reasoning = 0;
  for (const Result& result : results) {
    prompt += result.progress.prompt_tokens;
    cached += result.progress.reused_tokens;
    reply += result.tokens;
    reasoning += result.reasoning_tokens;
  }
  return object({{"prompt_tokens", prompt},
                 {"completion_tokens", reply},
                 {"total_tokens", prompt + reply},
                 {"prompt_tokens_details", object({{"cached_tokens", cached}})},
                 {"completion_tokens_details", object({{"reasoning_tokens", reasoning}})},
                 {"prompt_cache_hit_tokens", cached},
                 {"prompt_cache_miss_tokens", prompt - cached}});
}

JsonValue as_choice(JsonValue fields, size_t index, JsonValue logprobs, JsonValue finish_reason) {
  fields.set("index", Out(index));
  fields.set("logprobs", std::move(logprobs));
  fields.set("finish_reason", std::move(finish_reason));
  return fields;
}

}  // namespace

ChoicesDialect::ChoicesDialect(const ServedModel& model, const RequestField& body,
                               std::string_view id_prefix, const char* whole_kind,
                               const char* chunk_kind)
    : Dialect(model, body, id_prefix),
      whole_kind_(whole_kind),
      chunk_kind_(chunk_kind),
      ends_with_usage_(body["stream_options"]["include_usage"].flag() == true) {}

JsonValue ChoicesDialect::envelope(const char* kind, JsonValue choices) const {
  return object({{"id", id_},
                 {"object", kind},
                 {"created", created_},
                 {"model", model_.name},
                 {"system_fingerprint", model_.fingerprint},
                 {"choices", std::move(choices)}});
}

JsonValue ChoicesDialect::chunk(JsonValue fields, const Result* result, Out finish_reason) {
  JsonValue scores;
  if (result && result->scores.size() > scores_sent_) {
    scores = logprobs(*result, std::exchange(scores_sent_, result->scores.size()));
  }
  return envelope(chunk_kind_,
                  array({as_choice(std::move(fields), task_, scores, std::move(finish_reason))}));
}

void ChoicesDialect::keep_alive(const Result& result) {
  JsonValue data = chunk(silence());
  if (shows_progress) {
    data.set("prompt_progress", object({{"total", result.progress.prompt_tokens},
                                        {"cache", result.progress.reused_tokens},
                                        {"processed", result.progress.prefilled_tokens}}));
  }
  send(data);
}

void ChoicesDialect::end_task(const Result& result) {
  JsonValue data = with_report(chunk(silence(), &result, finish_reason_of(result)), result);
  if (!ends_with_usage_) data.set("usage", usage_of_choices({&result, 1}));
  send(data);
  ++task_;
  scores_sent_ = 0;
}

void ChoicesDialect::close(std::span<const Result> results) {
  if (ends_with_usage_) {
    JsonValue data = envelope(chunk_kind_, array());
    data.set("usage", usage_of_choices(results));
    send(data);
  }
  write("data: [DONE]\n\n");
}

JsonValue ChoicesDialect::whole(std::span<const Result> results) {
  JsonValue choices = array();
  for (size_t i = 0; i < results.size(); ++i) {
    const JsonValue scores = tasks[i].request.top_scores ? logprobs(results[i], 0) : JsonValue();
    choices.items.push_back(
        as_choice(all_of(results[i]), i, scores, Out(finish_reason_of(results[i]))));
  }
  JsonValue reply = envelope(whole_kind_, std::move(choices));
  reply.set("usage", usage_of_choices(results));
  return with_report(std::move(reply), results.back());
}

}  // namespace longskim
