// The fewest bytes that a step must move through memory, counted from its ops.
#pragma once

#include "models/model.h"

namespace longskim {

struct Traffic {
  int64_t weights = 0;  // as released
  int64_t state = 0;
  int64_t all_experts = 0;  // what a large chunk reads of the routed experts: all of them
};

// For one token of one sequence. Activations are left out.
Traffic decode_traffic(const Model& model, int64_t depth);

}  // namespace longskim
