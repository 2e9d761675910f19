// What sharing the experts out among machines does to a step.
#pragma once

#include <map>

#include "analysis/plan/machine_profile.h"
#include "cluster/shares.h"
#include "models/model.h"

namespace longskim {

struct Spread {
  // `shares` is empty for one machine.
  Spread(const Model& model, std::span<const cluster::LayerShares> shares, int64_t tokens,
         const MachineProfile& machine);

  // A layer waits for the machine that most of its chosen experts are on. This is that machine's
  // part of the op's work, and 1 for an op that stays on rank 0.
  double busiest_part(const Op& op) const;

  double exchanged_bytes = 0;
  double exchange_seconds = 0;

 private:
  std::map<int32_t, double> part_of_bank_;  // by the id of its first weight
};

}  // namespace longskim
