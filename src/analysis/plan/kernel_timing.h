// Times the engine's own kernels on made-up data, which takes a few seconds and no checkpoint.
#pragma once

#include <set>

#include "analysis/plan/machine_profile.h"
#include "engine/options.h"

namespace longskim {

// With the options' precision, instruction set and threads. `only` names kernels as Work does.
MachineProfile measure_this_machine(const EngineOptions& options,
                                    const std::optional<std::set<std::string_view>>& only = {});

}  // namespace longskim
