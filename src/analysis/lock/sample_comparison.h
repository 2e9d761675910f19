// Tells chance from a real change, in sampled replies.
#pragma once

#include "analysis/lock/lock.h"

namespace longskim {

// Each probe has as many samples in both. If they come from one model, a change is found with a
// probability of at most `false_alarm_rate`.
void compare_samples(const std::vector<Probe>& pinned, const std::vector<Probe>& now,
                     double false_alarm_rate, Findings& findings);

}  // namespace longskim
