// Where a model and its sequences would live on a machine, and how much of them fits.
#pragma once

#include "analysis/plan/machine_profile.h"
#include "cluster/shares.h"
#include "engine/options.h"

namespace longskim {

struct Home {
  std::string place, holds;
  int64_t bytes;
};

struct Housing {
  // What the engine would draw from its budget, were all of it in RAM.
  int64_t weights = 0, scratch = 0, state = 0;
  int64_t program = 0;  // an allowance, outside the budget
  bool starts() const { return shortfall == 0 || streams; }
  int64_t peak() const { return weights + scratch + state + program; }

  int64_t budget = 0;
  int64_t shortfall = 0;  // of RAM. Unless weights stream, the engine starts only at 0
  bool streams = false;
  bool ignores_disk = false;    // speeds do, since its rate is not known
  int64_t chunk = 0;            // tokens prefilled in one step
  int64_t longest_context = 0;  // for as many sequences
  int64_t most_sequences = 0;   // of as long a context
  std::vector<Home> homes;
  std::vector<std::string> remarks;

  std::vector<cluster::LayerShares> shares;  // of the experts, if there are several machines
  bool uses_gpus = false;
  double experts_on_gpus = 0, experts_on_disk = 0, shared_on_disk = 0;  // shares of their bytes
};

// The options are settled, and name a context. `stored` is by Weight::id.
Housing house(const Model& model, std::span<const StoredMatrix> stored,
              const EngineOptions& options, const MachineProfile& machine);

}  // namespace longskim
