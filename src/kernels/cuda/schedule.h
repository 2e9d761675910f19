// Puts a step's launches in order. A decoding step is mostly kernels too small to fill a GPU, so
// they are grouped into waves of independent kernels, each of which waits for all waves before it.
#pragma once

#include "kernels/cuda/context.h"
#include "kernels/cuda/effort.h"
#include "kernels/cuda/footprint.h"

namespace longskim::cuda {

class Schedule {
 public:
  struct Slot {
    int wave;
    float microseconds;
    int launch;  // an index into Launches::entries()
  };

  void clear();

  // The next `launches` launches belong to one op, and each needs the one before it. They go into
  // the earliest waves that they can.
  void add(const Footprint& footprint, int launches, const Effort& each, bool may_overlap);

  // Moves each op that can wait to where it adds the least time, such as beside a large product.
  // All the ops must be ones that may overlap.
  void balance();

  // Wave by wave. The slowest of each comes first, since the first learns of its turn soonest.
  std::span<const Slot> sorted();

 private:
  // An op overtakes at most this many, which keeps the search short in a model of many layers.
  static constexpr int kReach = 64;

  struct Placed {
    Footprint footprint;
    Effort each;
    int launches;
    int wave;

    int end_wave() const { return wave + launches; }
  };

  std::vector<Placed> ops_;
  std::vector<Slot> slots_;
  int first_open_wave_ = 0;
  int waves_ = 0;
};

}  // namespace longskim::cuda
