// The twin of src/kernels/cuda/instructions/bits.cuh.
#pragma once

#include <cstdint>

namespace longskim::cuda {

inline uint32_t select_bits(uint32_t mask, uint32_t inside, uint32_t outside) {
  return (inside & mask) | (outside & ~mask);
}

}  // namespace longskim::cuda
