#include "cli/under_launcher.h"

#include <algorithm>
#include <csignal>
#include <cstdio>

#include "base/console.h"
#include "base/machine.h"
#include "cluster/ranks.h"

namespace longskim {
namespace {

// A process is a rank of at most one job, for all its life.
std::unique_ptr<cluster::Ranks> joined;

// A command line that is faulty here only is reported if rank 0 turns to this rank.
int work_for_rank_zero(std::span<const Command> commands, int argc, char** argv) {
  keep_quiet();
  if (!std::freopen("/dev/null", "w", stdout)) throw Error("cannot open /dev/null");
  // Slurm signals every rank. Rank 0 still needs the others to finish its requests.
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGTERM, SIG_IGN);
  std::string fault = "its command runs no model. Give every rank the same command.";
  ParsedCommand command;
  try {
    command = parse_command(commands, argc, argv);
  } catch (const BadInput& error) {
    fault = error.what();
  }
  if (command.on_other_ranks) return command.on_other_ranks();
  return run_as_other_rank([&]() -> RankSettings { throw BadInput("{}", fault); });
}

}  // namespace

int dispatch_on_ranks(std::span<const Command> commands, int argc, char** argv,
                      int (*guarded)(const Action& action)) {
  // The message comes before the ranks part, since a launcher then stops relaying.
  const int exit_code = guarded([&] {
    joined = cluster::join_ranks();
    if (joined && joined->own() > 0) return work_for_rank_zero(commands, argc, argv);
    return parse_command(commands, argc, argv).run();
  });
  if (joined && joined->own() == 0) dismiss_ranks(*joined);
  joined.reset();
  return exit_code;
}

EngineOptions with_ranks(EngineOptions options) {
  if (!joined) return options;
  if (options.device == DeviceChoice::kCuda) {
    throw BadInput("--device cuda: ranks run on the CPU. Use --device cpu, or start one process.");
  }
  options.ranks = joined.get();
  if (!options.memory) options.memory = default_budget(usable_memory()) / joined->sharing_memory();
  if (!options.threads) options.threads = std::max(usable_cores() / joined->sharing_cores(), 1);
  return options;
}

int run_as_other_rank(const std::function<RankSettings()>& settings) {
  run_experts_for(*joined, settings);
  return 0;
}

}  // namespace longskim
