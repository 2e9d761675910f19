// A client of an OpenAI-compatible API.
#pragma once

#include <atomic>
#include <optional>

#include "base/http_client.h"
#include "base/json.h"

namespace longskim {

class ChatStream;

// The endpoint understood the request, and will not serve it as it is.
class RefusedRequest : public BadInput {
  using BadInput::BadInput;
};

// Threads may share one. The key is OPENAI_API_KEY, and goes to this address alone: redirects are
// not followed.
class Endpoint {
 public:
  // `url` is the SDKs' base URL. "/v1" is added if it has no path. With no `model`, the endpoint
  // must list just one.
  Endpoint(const std::string& url, const std::optional<std::string>& model);

  const std::string& model() const { return model_; }
  const std::string& origin() const { return origin_; }

  // Completes one user message, with more `fields` in the request. The reply has a first choice.
  Json chat(const std::string& prompt, int64_t max_tokens, Json fields,
            const std::stop_token& stop) const;

  // `fields` hold the messages. The times are those of the attempt that succeeded.
  ChatStream stream(Json fields, int64_t max_tokens, const std::stop_token& stop) const;

 private:
  // With a `stream`, the reply goes there and the result is null.
  Json complete(Json fields, int64_t max_tokens, const std::stop_token& stop,
                ChatStream* stream = nullptr) const;
  Json ask(const std::string& route, const std::optional<std::string>& body,
           const std::stop_token& stop, ChatStream* stream = nullptr) const;
  Json read(const HttpResponse& response) const;

  std::string origin_, base_, model_;
  std::vector<std::string> headers_;
  mutable std::atomic<bool> reached_ = false;
  mutable std::atomic<bool> wants_newer_limit_ = false;  // max_completion_tokens for max_tokens
};

}  // namespace longskim
