// The twin of src/kernels/cuda/instructions/warpgroup.cuh. Products end as soon as they start.
#pragma once

#include "kernels/cuda/instructions/grid.cuh"

#define LONGSKIM_HAS_WARPGROUPS

namespace longskim::cuda {

inline constexpr int kWarpgroup = 128;

struct SharedMatrix {
  uint32_t start, panel_bytes;

  explicit SharedMatrix(const void* first, uint32_t apart = 0)
      : start(shared_address(first)), panel_bytes(apart) {
    if (start % 1024 != 0) emulator::fail("a matrix does not start where the swizzle does");
  }

  SharedMatrix operator+(int bytes) const {
    SharedMatrix later = *this;
    later.start += bytes;
    return later;
  }
};

inline void publish_to_warpgroups() {}

template <int kParts>
void begin_products(float (&/*sums*/)[kParts][4]) {}
template <int kParts>
void await_products(float (&/*sums*/)[kParts][4]) {}
template <int kCount>
void begin_run(uint32_t (&/*lefts*/)[kCount][4]) {}
inline void end_run() {}
template <int kParts>
void await_runs(float (&/*sums*/)[kParts][4]) {}

void multiply_by_rows(float (&sums)[8][4], SharedMatrix left, SharedMatrix right);
void multiply_by_columns(float (&sums)[32][4], SharedMatrix left, SharedMatrix right);

template <int kParts>
void multiply_held(float (&sums)[kParts][4], const uint32_t (&left)[4], SharedMatrix right);

template <int kRegisters>
void raise_registers() {}
template <int kRegisters>
void lower_registers() {}

}  // namespace longskim::cuda
