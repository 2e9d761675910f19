// Limits what a reply may say next. The text layer makes these, and the engine obeys them.
#pragma once

#include <span>

#include "base/token.h"

namespace longskim {

// Serves one reply. The two calls alternate.
class TokenConstraint {
 public:
  virtual ~TokenConstraint() = default;

  // Sets the logit of each token that may not come next to minus infinity. One at least remains.
  virtual void mask(std::span<float> logits) = 0;

  virtual void accept(TokenId token) = 0;
};

}  // namespace longskim
