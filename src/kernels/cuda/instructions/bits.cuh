// Logic on words.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace longskim::cuda {

// (inside & mask) | (outside & ~mask), which the compiler may otherwise make two instructions of.
__device__ inline uint32_t select_bits(uint32_t mask, uint32_t inside, uint32_t outside) {
  uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, 0xE4;" : "=r"(result) : "r"(inside), "r"(outside), "r"(mask));
  return result;
}

}  // namespace longskim::cuda
