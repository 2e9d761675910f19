// One HTTP exchange at a time, over connections that are kept open. Redirects and retries are the
// caller's, since it must decide who may see its credentials.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace longskim {

// A failure that often passes within seconds: a broken connection, silence, an overloaded server.
class TransientFailure : public Unreachable {
  using Unreachable::Unreachable;
};

struct HttpRequest {
  std::string url;
  std::vector<std::string> headers;  // each as "Name: value"
  bool head_only = false;
  double max_silent_seconds = 10;
  std::optional<std::string> body;  // makes it a POST
};

struct HttpResponse {
  int status = 0;
  std::map<std::string, std::string> headers;  // by lower-case name
  std::string body;

  bool is_success() const { return status / 100 == 2; }
  bool is_transient() const {  // worth another attempt
    return status == 408 || status == 429 || status == 500 || (status >= 502 && status <= 504);
  }
  std::string header(const std::string& name) const;  // empty if absent
};

// Takes a successful response's body, piece by piece.
using BodySink = std::function<void(const HttpResponse& response, std::string_view piece)>;

// For one thread at a time. Follows the usual proxy and CA bundle variables of the environment.
class HttpClient {
 public:
  static constexpr int64_t kMaxHeldBodyBytes = 64 << 20;

  // An exchange ends with Interrupted soon after Ctrl-C or a request to `stop`.
  explicit HttpClient(std::stop_token stop = {});
  ~HttpClient();

  // Returns a response of any status, holding the body unless `sink` took it. Throws
  // TransientFailure or Unreachable, naming the host, and passes on what `sink` throws.
  HttpResponse send(const HttpRequest& request, const BodySink& sink = {});

 private:
  struct Connections;

  std::unique_ptr<Connections> connections_;
  std::stop_token stop_;
};

// "scheme://host[:port]" in lower case, without a default port; nothing unless `url` is a valid
// http or https address. Safe to print, since it leaves out passwords and signed queries.
std::optional<std::string> url_origin(const std::string& url);

// The address that a Location header means in a response from `base`, if it has an origin.
std::optional<std::string> resolve_url(const std::string& base, const std::string& location);

// Escapes all but letters, digits, "-._~" and the characters in `keep`.
std::string percent_encode(std::string_view text, std::string_view keep = "");

}  // namespace longskim
