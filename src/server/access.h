// Who may use the server.
#pragma once

#include <optional>
#include <vector>

#include "server/http.h"

namespace longskim {

struct Access {
  // Throws ApiError for a request that a web page elsewhere could have made: one from another
  // origin, or, with no key to stop it, under a name that may have been pointed at this machine.
  void check_source(const Exchange& exchange) const;

  void check_key(const Exchange& exchange) const;

  std::optional<std::string> key;
  std::vector<std::string> host_names;  // beside localhost and IP addresses
};

}  // namespace longskim
