// Limits what a reply may say next. The text layer makes these, and the engine obeys them.
#pragma once

#include "base/token.h"

namespace longskim {

// Serves one reply. Stop tokens are asked about like any other.
class TokenConstraint {
 public:
  virtual ~TokenConstraint() = default;

  virtual bool allows(TokenId token) = 0;
  virtual void accept(TokenId token) = 0;
};

}  // namespace longskim
