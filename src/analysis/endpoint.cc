#include "analysis/endpoint.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "analysis/chat_stream.h"
#include "checkpoint/hub/client.h"

namespace longskim {
namespace {

constexpr int kMostEndpointRetries = 5;
constexpr int64_t kLongestEndpointWaitSeconds = 60;
constexpr double kLongestSilenceSeconds = 600;  // a whole reply, or the reading of a prompt

}  // namespace

Endpoint::Endpoint(const std::string& url, const std::optional<std::string>& model)
    : origin_(url_origin(url).value_or("")),
      base_(url.substr(0, url.find_last_not_of('/') + 1)),
      headers_{"Content-Type: application/json"} {
  if (origin_.empty() || url.find_first_of("?#") != std::string::npos) {
    throw BadInput("--url: expected an http or https address, such as http://127.0.0.1:8000/v1");
  }
  if (base_.ends_with("/chat/completions")) base_.erase(base_.rfind("/chat/"));
  if (std::ranges::count(base_, '/') == 2) base_ += "/v1";
  if (const char* found = std::getenv("OPENAI_API_KEY"); found && *found) {
    const std::string key = found;
    if (std::ranges::any_of(key, [](unsigned char c) { return c <= ' ' || c > '~'; })) {
      throw BadInput(
          "OPENAI_API_KEY: found a space or a control character, expected the key alone");
    }
    headers_.push_back("Authorization: Bearer " + key);
  }
  if (model) {
    model_ = *model;
    return;
  }
  Json listed = ask("/models", {}, {})["data"];
  if (!listed.is_array() || listed.size() != 1 || !listed[0].is_object() ||
      !listed[0]["id"].is_string()) {
    throw BadInput("{} lists {} models. Name one with --model.", origin_, listed.size());
  }
  model_ = listed[0]["id"];
}

Json Endpoint::chat(const std::string& prompt, int64_t max_tokens, Json fields,
                    const std::stop_token& stop) const {
  fields["messages"] = Json::array({{{"role", "user"}, {"content", prompt}}});
  Json reply = complete(std::move(fields), max_tokens, stop);
  if (reply.contains("/choices/0/message"_json_pointer)) return reply;
  throw Unreachable("{} answered {}, expected a chat completion", origin_, excerpt(reply));
}

ChatStream Endpoint::stream(Json fields, int64_t max_tokens, const std::stop_token& stop) const {
  fields["stream"] = true;
  fields["stream_options"] = {{"include_usage", true}};
  ChatStream reply;
  complete(std::move(fields), max_tokens, stop, &reply);
  return reply;
}

Json Endpoint::complete(Json fields, int64_t max_tokens, const std::stop_token& stop,
                        ChatStream* stream) const {
  fields["model"] = model_;
  for (bool newer = wants_newer_limit_;; newer = true) {
    Json request = fields;
    request[newer ? "max_completion_tokens" : "max_tokens"] = max_tokens;
    try {
      return ask("/chat/completions", request.dump(-1, ' ', false, Json::error_handler_t::replace),
                 stop, stream);
    } catch (const RefusedRequest& refusal) {
      // OpenAI's reasoning models take only the newer name, and many servers only the older.
      if (newer || !std::strstr(refusal.what(), "max_completion_tokens")) throw;
      wants_newer_limit_ = true;
    }
  }
}

Json Endpoint::ask(const std::string& route, const std::optional<std::string>& body,
                   const std::stop_token& stop, ChatStream* stream) const {
  HttpClient client(stop);
  BodySink sink;
  if (stream) sink = [stream](const HttpResponse&, std::string_view piece) { stream->push(piece); };
  for (int failures = 0;; ++failures) {
    double wait = std::ldexp(0.5, failures);
    try {
      if (stream) *stream = {};
      const HttpResponse response = client.send({.url = base_ + route,
                                                 .headers = headers_,
                                                 .max_silent_seconds = kLongestSilenceSeconds,
                                                 .body = body},
                                                sink);
      reached_ = true;
      if (const auto seconds = hub::leading_count(response.header("retry-after"))) {
        wait = std::min(*seconds, kLongestEndpointWaitSeconds);
      }
      if (!stream || !response.is_success()) return read(response);
      stream->finish();
      return {};
    } catch (const TransientFailure& failure) {
      if (failures >= (reached_ ? kMostEndpointRetries : 1)) {
        throw Unreachable("{}. Check --url, or try again later.", failure.what());
      }
    }
    hub::pause(wait, stop);
  }
}

Json Endpoint::read(const HttpResponse& response) const {
  const int status = response.status;
  const std::string cause =
      fmt::format("{} answered {} ({})", origin_, status, hub::printable(response.body));
  // The statuses that OpenAI's and Anthropic's SDKs retry.
  if (status == 408 || status == 409 || status == 429 || status >= 500) {
    throw TransientFailure("{}", cause);
  }
  if (status == 400 || status == 422) throw RefusedRequest("{}", cause);
  if (status == 401 || status == 403) throw BadInput("{}. Check OPENAI_API_KEY.", cause);
  if (status == 404) throw BadInput("{}. Check --url and --model.", cause);
  if (response.is_success()) {
    try {
      if (Json reply = parse_json(response.body, origin_); reply.is_object()) return reply;
    } catch (const BadInput&) {  // such as a login page
    }
  }
  throw Unreachable("{}, expected a JSON object. Check --url.", cause);
}

}  // namespace longskim
