// What `pin` and `verify` look at.
#pragma once

#include "analysis/lock/pinning.h"
#include "cli/model_flags.h"

namespace longskim {

class SubjectFlags {
 public:
  void declare(Flags& flags);

  // It refers to this. Throws BadInput for flags that do not go together.
  Subject subject() const;

 private:
  ModelFlags model_;
  Subject subject_;
};

}  // namespace longskim
