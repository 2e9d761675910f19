// From the records of questions to accuracies, with their confidence intervals.
#pragma once

#include <span>

#include "analysis/json_fields.h"

namespace longskim::recall {

// The fields of a record that say which setting it belongs to, its position aside.
inline constexpr const char* kSettingKeys[] = {"top_k",       "effort",   "task",
                                               "distractors", "distance", "context"};

// The totals, and "settings", "cells", "layers", "growth" and "questions".
Json summarize(std::span<const Json> records);

// Of a layer in a record: the worst of its passages in each respect, since all are needed.
Json weakest_evidence(const Json& layer);

}  // namespace longskim::recall
