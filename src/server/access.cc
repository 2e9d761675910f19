#include "server/access.h"

#include <openssl/crypto.h>
#include <strings.h>

#include <algorithm>

#include "server/api_error.h"

namespace longskim {

void Access::check_source(const Exchange& exchange) const {
  const std::string host(exchange.header("Host"));
  const std::string_view origin = exchange.header("Origin");
  if (!origin.empty() && origin != "http://" + host && origin != "https://" + host) {
    throw ApiError(403, "Origin: found a page from elsewhere, expected this server's own");
  }
  const std::string name =
      host.starts_with('[') ? host.substr(1, host.find(']') - 1) : host.substr(0, host.find(':'));
  const auto is_named = [&](const std::string& known) {
    return strcasecmp(known.c_str(), name.c_str()) == 0;
  };
  if (key || is_ip_address(name) || is_named("localhost") ||
      std::ranges::any_of(host_names, is_named))
    return;
  throw ApiError(403,
                 "Host: found a name that is not this server's. Start it with --allow-host NAME or "
                 "--api-key.");
}

void Access::check_key(const Exchange& exchange) const {
  if (!key) return;
  const auto is_key = [&](std::string_view given) {
    return given.size() == key->size() &&
           CRYPTO_memcmp(given.data(), key->data(), given.size()) == 0;
  };
  const std::string_view bearer = exchange.header("Authorization");
  if (is_key(exchange.header("x-api-key")) || is_key(bearer.substr(bearer.find(' ') + 1))) return;
  throw ApiError(401, "expected the server's --api-key, as a bearer token or in x-api-key",
                 "invalid_api_key");
}

}  // namespace longskim
