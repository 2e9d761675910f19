// Plans, for people and for scripts.
#pragma once

#include "analysis/plan/plan.h"
#include "analysis/report.h"

namespace longskim {

// A summary with a column for each model, and then each one's tables if `in_detail`.
Report plan_report(std::span<const Plan> plans, bool in_detail);

// An object for one plan, and a list for several.
std::string plans_as_json(std::span<const Plan> plans);

}  // namespace longskim
