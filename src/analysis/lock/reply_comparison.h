// Tells rounding from a real change, in greedy replies.
#pragma once

#include "analysis/lock/lock.h"

namespace longskim {

// The same prompts, in the same order. `both_exact` allows a closer look.
void compare_replies(const std::vector<Probe>& pinned, const std::vector<Probe>& now,
                     bool both_exact, Findings& findings);

// probe 3 ("Give five numbers ...")
std::string name_of_probe(const std::vector<Probe>& probes, size_t index);

}  // namespace longskim
