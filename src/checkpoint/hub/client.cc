#include "checkpoint/hub/client.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <thread>

#include "base/console.h"
#include "base/interrupt.h"
#include "base/units.h"

namespace longskim::hub {
namespace {

constexpr int kMaxRedirects = 10;
constexpr int kMaxRetries = 8;  // 32 s of waiting in all
constexpr int kMaxRetriesBeforeContact = 1;
constexpr double kFirstWaitSeconds = 0.25;
constexpr double kMaxWaitSeconds = 8;
constexpr double kAnnouncedWaitSeconds = 2;
constexpr int64_t kMaxRequestedWaitSeconds = 600;  // twice the hub's rate-limit window

bool is_redirect(int status) {
  return status == 301 || status == 302 || status == 303 || status == 307 || status == 308;
}

std::optional<int64_t> requested_wait(const HttpResponse& response) {
  // The hub sends RateLimit, as `"api";r=0;t=55`, with other statuses too.
  const std::string limit = response.header("ratelimit");
  const size_t reset = limit.find(";t=");
  if (response.status == 429 && reset != std::string::npos) {
    return leading_count(limit.substr(reset + 3));
  }
  return leading_count(response.header("retry-after"));
}

// "https://host answered 403 (its reason)".
std::string describe(const Answer& answer) {
  const std::string reason = printable(answer.response.header("x-error-message"));
  return fmt::format("{} answered {}{}", url_origin(answer.url).value_or(""),
                     answer.response.status, reason.empty() ? "" : " (" + reason + ")");
}

}  // namespace

Client::Client(NetworkSettings settings, ModelName model, const std::stop_token& stop)
    : settings_(std::move(settings)), model_(std::move(model)), stop_(stop), http_(stop) {}

std::string Client::api_url(std::string_view route) const {
  return fmt::format("{}/api/models/{}/{}", settings_.endpoint, model_.repository, route);
}

std::string Client::file_url(std::string_view revision, std::string_view path) const {
  return fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, model_.repository,
                     percent_encode(revision), percent_encode(path, "/"));
}

bool Client::is_at_endpoint(const std::string& url) const {
  return url_origin(url) == url_origin(settings_.endpoint);
}

Answer Client::send(HttpRequest request, const BodySink& sink) {
  request.headers.emplace_back("Accept-Encoding: identity");
  std::map<std::string, std::string> carried;
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    HttpRequest hop = request;
    if (!settings_.token.empty() && is_at_endpoint(hop.url)) {
      hop.headers.push_back("Authorization: Bearer " + settings_.token);
    }
    Answer answer{http_.send(hop, sink), hop.url};
    HttpResponse& response = answer.response;
    answer.from_storage = !is_at_endpoint(hop.url) && !response.headers.contains("x-repo-commit");
    reached_ = true;
    if (response.is_transient()) {
      requested_wait_seconds_ = requested_wait(response);
      throw TransientFailure("{}", describe(answer));
    }
    for (const char* name : {"x-repo-commit", "x-linked-etag", "x-linked-size"}) {
      if (response.headers.contains(name)) carried.emplace(name, response.header(name));
    }
    if (!is_redirect(response.status) || (request.head_only && carried.contains("x-linked-size"))) {
      for (const auto& [name, value] : carried) response.headers[name] = value;
      return answer;
    }
    const std::optional<std::string> next = resolve_url(hop.url, response.header("location"));
    if (!next) {
      throw Unreachable("{} with no http or https address to go to. Check HF_ENDPOINT.",
                        describe(answer));
    }
    request.url = *next;
  }
  throw Unreachable("more than {} redirects, the last to {}. Check HF_ENDPOINT and any proxy.",
                    kMaxRedirects, url_origin(request.url).value_or(""));
}

void Client::retry(const std::function<void()>& attempt) {
  for (failures_ = 0;; ++failures_) {
    requested_wait_seconds_.reset();
    try {
      return attempt();
    } catch (const TransientFailure& failure) {
      if (requested_wait_seconds_ > kMaxRequestedWaitSeconds) {
        throw Unreachable("{}. It asks for a pause of {}: try again then.", failure.what(),
                          format_duration(*requested_wait_seconds_));
      }
      if (failures_ >= (reached_ ? kMaxRetries : kMaxRetriesBeforeContact)) {
        throw Unreachable(
            "cannot download {}: {}. Check the network, any proxy and HF_ENDPOINT, then try "
            "again: nothing that has arrived is lost.",
            model_.text(), failure.what());
      }
      const double seconds =
          requested_wait_seconds_
              ? *requested_wait_seconds_
              : std::min(std::ldexp(kFirstWaitSeconds, failures_), kMaxWaitSeconds);
      if (seconds >= kAnnouncedWaitSeconds) {
        notice(fmt::format("{}; trying again in {}", failure.what(), format_duration(seconds)));
      }
      pause(seconds, stop_);
    }
  }
}

Answer Client::ask(HttpRequest request) {
  request.max_silent_seconds = settings_.metadata_timeout_seconds;
  Answer answer;
  retry([&] { answer = send(request); });
  return answer;
}

void Client::refuse(const Answer& answer) const {
  const int status = answer.response.status;
  const std::string code = answer.response.header("x-error-code");
  const std::string cause = describe(answer);
  const std::string& repository = model_.repository;
  const bool at_endpoint = is_at_endpoint(answer.url);
  const char* const token_remedy =
      settings_.token.empty() ? "set HF_TOKEN to a token that may read it"
      : at_endpoint           ? "check that your token may read it"
                              : "set HF_ENDPOINT to that host, since the token goes nowhere else";

  if (answer.response.header("x-error-message").starts_with("Invalid credentials")) {
    throw BadInput(
        "the token is wrong or has expired: {}. Set HF_TOKEN to a new one, or run `hf auth login`.",
        cause);
  }
  if (code == "GatedRepo") {
    throw BadInput("{} is gated: {}. Accept its terms at https://huggingface.co/{}, and {}.",
                   repository, cause, repository, token_remedy);
  }
  if (code == "RevisionNotFound") {
    throw BadInput(
        "{} has no such revision: {}. Check what follows '@'; if the commit in the cache was "
        "withdrawn, run `longskim download {} --update`.",
        repository, cause, model_.text());
  }
  if (code == "EntryNotFound") {
    throw BadInput("{} lacks a file that it lists: {}. Try another revision.", repository, cause);
  }
  if (code == "RepoNotFound" ||
      (at_endpoint && (status == 401 || status == 403 || status == 404))) {
    throw BadInput(
        "{} is not a folder here, and the hub does not serve it: {}. Check the name, and that any "
        "mirror carries it; if it is private, {}.",
        repository, cause, token_remedy);
  }
  throw Unreachable(
      "cannot download {}: {}. Check that this network allows that host, or try again later.",
      model_.text(), cause);
}

std::optional<int64_t> leading_count(std::string_view text) {
  int64_t count = -1;
  std::from_chars(text.data(), text.data() + text.size(), count);
  return count >= 0 ? std::optional(count) : std::nullopt;
}

void pause(double seconds, const std::stop_token& stop) {
  using std::chrono::steady_clock;
  const auto end = steady_clock::now() + std::chrono::duration<double>(seconds);
  while (!interrupt_requested() && !stop.stop_requested()) {
    if (steady_clock::now() >= end) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(25));
  }
  throw Interrupted();
}

}  // namespace longskim::hub
