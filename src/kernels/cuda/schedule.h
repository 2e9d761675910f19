// Puts a step's launches in order. A decoding step is mostly kernels too small to fill a GPU, so
// they are grouped into waves of independent kernels. The first of a wave waits for all before it,
// and the others start beside it.
#pragma once

#include "kernels/cuda/context.h"
#include "kernels/cuda/footprint.h"

namespace longskim::cuda {

class Schedule {
 public:
  struct Slot {
    int wave;
    int launch;  // an index into Launches::entries()
  };

  void clear();

  // The next `launches` launches belong to one op, and each needs the one before it.
  void add(const Footprint& footprint, int launches, bool may_overlap);

  // Wave by wave.
  std::span<const Slot> sorted();

 private:
  // An op overtakes at most this many, which keeps the search short in a model of many layers.
  static constexpr int kReach = 64;

  struct Placed {
    Footprint footprint;
    int end_wave;
  };

  std::vector<Placed> ops_;
  std::vector<Slot> slots_;
  int first_open_wave_ = 0;
  int waves_ = 0;
};

}  // namespace longskim::cuda
