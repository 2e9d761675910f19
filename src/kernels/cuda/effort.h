// Roughly how long a kernel of a decoding step takes on an H100. It decides only the kernels'
// order.
#pragma once

#include <algorithm>
#include <span>

#include "base/stored_matrix.h"
#include "kernels/ops.h"

namespace longskim::cuda {

// In microseconds. Kernels that run side by side wait together, but read weights in turn.
struct Effort {
  float waiting = 0, reading = 0;

  Effort beside(const Effort& other) const {
    return {std::max(waiting, other.waiting), reading + other.reading};
  }
  float microseconds() const { return std::max(waiting, reading); }
};

// Of each of the op's kernels. The weights are by id.
Effort effort_of(const Op& op, std::span<const StoredMatrix> weights);

}  // namespace longskim::cuda
