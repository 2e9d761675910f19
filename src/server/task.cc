#include "server/task.h"

#include <charconv>
#include <random>

#include "engine/chat_request.h"
#include "server/api_error.h"
#include "text/chat/request.h"
#include "text/grammar/reply_constraint.h"

namespace longskim {
namespace {

constexpr size_t kMostStopStrings = 64;
constexpr size_t kLongestStopString = 1024;

std::vector<std::string> read_stop_strings(const RequestField& stop) {
  std::vector<std::string> strings;
  for (const RequestField& each :
       stop.is(JsonValue::Kind::kString) ? std::vector{stop} : stop.items()) {
    if (each.text().size() > kLongestStopString)
      each.refuse(fmt::format("at most {} bytes", kLongestStopString));
    if (!each.text().empty()) strings.push_back(each.text());
  }
  if (strings.size() > kMostStopStrings)
    stop.refuse(fmt::format("at most {} strings", kMostStopStrings));
  return strings;
}

void read_biases(const RequestField& biases, int64_t vocabulary, SamplingOptions& sampling) {
  if (!biases) return;
  for (const JsonValue& each : biases.object().items) {
    TokenId id = -1;
    const char* end = each.key.data() + each.key.size();
    if (std::from_chars(each.key.data(), end, id).ptr != end || id < 0 || id >= vocabulary) {
      biases.refuse(fmt::format("token ids below {} as its keys", vocabulary));
    }
    sampling.biases.emplace_back(id, biases[each.key].number(-100, 100).value_or(0));
  }
}

// A model that thinks between its tool calls reasons worse if it cannot see that thinking again.
void report_lost_reasoning(const Chat& chat, Task& task) {
  if (task.parser->channel() == OutputParser::Channel::kAnswer) return;
  for (auto message = chat.messages.rbegin();
       message != chat.messages.rend() && message->role != Role::kUser; ++message) {
    if (message->calls.empty() || message->reasoning) continue;
    task.warnings.emplace_back(
        "a tool call came back without its reasoning, so the model no longer sees that, and the "
        "prompt is computed again from there");
    return;
  }
}

}  // namespace

void read_settings(const ServedModel& model, const RequestField& body, Task& task) {
  Request& request = task.request;
  request.sampling = model.defaults.sampling;
  for (const auto& [name, member, min, max] : kSamplingSettings) {
    request.sampling.*member = body[name].number(min, max).value_or(request.sampling.*member);
  }
  request.sampling.top_k =
      std::max<int64_t>(body["top_k"].integer(-1, INT32_MAX).value_or(request.sampling.top_k), 0);
  request.sampling.seed =
      body["seed"].integer(INT64_MIN, INT64_MAX).value_or(std::random_device()());
  read_biases(body["logit_bias"], model.engine.model().vocabulary(), request.sampling);
  request.max_tokens =
      body["max_completion_tokens"].or_else(body["max_tokens"]).integer(0, INT64_MAX);
  request.min_tokens = body["min_tokens"].integer(0, INT64_MAX).value_or(0);
  if (body["ignore_eos"].flag() == true) request.stop_tokens.clear();
  request.cache_salt = body["cache_salt"].text_or_empty();
  task.stop_strings = read_stop_strings(body["stop"]);
  if (body["n"].integer(1, INT64_MAX) > 1)
    body["n"].refuse("1. Send a request for each choice; they share their prefill");
}

Task read_chat_task(const ServedModel& model, const JsonValue& body) {
  if (!model.format) throw BadInput("{}", model.why_no_format);
  auto [chat, warnings] = read_chat_request(body);
  const RequestField field(body);
  Task task{.parser = model.format->parser(chat, model.tokenizer),
            .one_call_only = field["parallel_tool_calls"].flag() == false,
            .warnings = std::move(warnings)};
  task.request = chat_request(*model.format, model.tokenizer, model.defaults, chat, task.warnings);
  const auto budget = field["thinking"]["budget_tokens"]
                          .or_else(field["thinking_token_budget"])
                          .integer(0, INT64_MAX);
  task.request.constraint = constrain_reply(*model.format, model.tokenizer, chat,
                                            task.request.stop_tokens, budget, task.warnings);
  read_settings(model, field, task);
  const auto others = field["top_logprobs"].integer(0, 20);
  if (field["logprobs"].flag() == true) task.request.top_scores = others.value_or(0);
  report_lost_reasoning(chat, task);
  return task;
}

std::vector<TokenId> read_prompt(const ServedModel& model, const RequestField& prompt,
                                 std::vector<std::string>& warnings) {
  if (prompt.is(JsonValue::Kind::kString)) {
    Encoding encoding = model.tokenizer.encode(prompt.text());
    if (const auto warning = encoding.warning()) warnings.push_back(*warning);
    return std::move(encoding.ids);
  }
  prompt.require(JsonValue::Kind::kArray, "a string or a list of token ids");
  std::vector<TokenId> ids;
  for (const RequestField& id : prompt.items()) {
    if (!id) id.refuse("a token id");
    ids.push_back(static_cast<TokenId>(*id.integer(0, model.engine.model().vocabulary() - 1)));
  }
  return ids;
}

void check_fits(const ServedModel& model, const Task& task) {
  const int64_t tokens = std::ssize(task.request.prompt);
  if (tokens == 0) throw BadInput("prompt: found no tokens, expected at least one");
  model.engine.check_ids(task.request.prompt, "prompt");
  if (tokens <= model.engine.context()) return;
  // Claude Code knows an overflow by this wording, and Codex by the code.
  throw ApiError(
      400,
      fmt::format("prompt is too long: {} tokens > {} maximum", tokens, model.engine.context()),
      "context_length_exceeded");
}

}  // namespace longskim
