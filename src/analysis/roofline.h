// The least time that a step could take: each op bound by memory or by arithmetic, and nothing
// else.
#pragma once

#include <optional>

#include "analysis/plan/machine_profile.h"
#include "engine/engine.h"

namespace longskim {

// Takes about a second, and limit_probe_bytes() outside any budget. Nothing for a GPU, several
// ranks or the reference kernels.
std::optional<Rates> measure_limits(const EngineOptions& options);
int64_t limit_probe_bytes(const EngineOptions& options);

// Ops that only work on a step's own rows count for nothing, and neither does unpacking. So
// `select` and `gather` have no limit of their own: they share those of `index` and `attend`.
StageTimes roofline_of(const Engine& engine, const StepShape& shape, const Rates& limits);

}  // namespace longskim
