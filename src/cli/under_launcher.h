// Running a command as one of the processes that mpirun or srun has started, or else alone.
#pragma once

#include <span>

#include "cli/flags.h"
#include "engine/on_ranks.h"

namespace longskim {

// Runs the command, on rank 0 or with no launcher. Any other rank writes nothing, and runs experts
// for rank 0 until that is done. `guarded` turns what an action throws into a message and an exit
// code.
int dispatch_on_ranks(std::span<const Command> commands, int argc, char** argv,
                      int (*guarded)(const Action& action));

// Under a launcher, adds the ranks. Those on one machine share its memory and cores by default.
EngineOptions with_ranks(EngineOptions options);

// The action of a rank other than 0, in a command that runs a model.
int run_as_other_rank(const std::function<RankSettings()>& settings);

}  // namespace longskim
