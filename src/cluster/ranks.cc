#include "cluster/ranks.h"

#include <dlfcn.h>

#include <cstdlib>

#include "base/console.h"
#include "base/error.h"

namespace longskim::cluster {
namespace {

int64_t number_in(const char* variable) {
  const char* text = std::getenv(variable);
  return text ? std::strtoll(text, nullptr, 10) : 0;
}

// Open MPI's mpirun sets the first, and launchers that speak PMI-1 or PMI-2 the second. PMIx itself
// tells only the rank.
int64_t ranks_launched() {
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
    if (const int64_t count = number_in(variable); count > 0) return count;
  }
  const int64_t tasks = number_in("SLURM_STEP_NUM_TASKS");
  if (std::getenv("PMIX_RANK")) return tasks;
  if (tasks > 1 && number_in("SLURM_PROCID") == 0) {
    notice(fmt::format("each of the {} tasks runs alone. To share one model, use srun --mpi=pmix.",
                       tasks));
  }
  return 1;
}

}  // namespace

std::unique_ptr<Ranks> join_ranks() {
  const int64_t launched = ranks_launched();
  if (launched <= 1) return nullptr;
  // The program's run path holds its own folder. MPI's plug-ins look for its symbols globally.
  void* library = dlopen("liblongskim_mpi.so", RTLD_NOW | RTLD_GLOBAL);
  void* entry = library ? dlsym(library, kJoinEntryPoint) : nullptr;
  if (!entry) {
    throw BadInput(
        "started as one of {} ranks, but the MPI module did not load ({}). Run `make mpi all`.",
        launched, dlerror());
  }
  std::unique_ptr<Ranks> ranks(reinterpret_cast<Ranks* (*)()>(entry)());
  if (ranks->count() != launched) {
    throw BadInput(
        "started as one of {} ranks, but MPI sees {}. Use the mpirun of the MPI that longskim was "
        "built with, or srun --mpi=pmix.",
        launched, ranks->count());
  }
  return ranks;
}

}  // namespace longskim::cluster
