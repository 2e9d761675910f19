// Table look-ups within registers.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace longskim::cuda {

// For each of the low four nibbles of `codes`, that one of a table's eight bytes, which are all
// below 128. A nibble of 8 or more gives zero.
__device__ inline uint32_t look_up_bytes(uint2 table, uint32_t codes) {
  uint32_t bytes;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(bytes) : "r"(table.x), "r"(table.y), "r"(codes));
  return bytes;
}

}  // namespace longskim::cuda
