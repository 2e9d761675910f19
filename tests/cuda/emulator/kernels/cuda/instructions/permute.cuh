// The twin of src/kernels/cuda/instructions/permute.cuh.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace longskim::cuda {

// A nibble's high bit asks for eight copies of the chosen byte's own.
inline uint32_t look_up_bytes(uint2 table, uint32_t codes) {
  uint32_t bytes = 0;
  for (int i = 0; i < 4; ++i, codes >>= 4) {
    const uint32_t byte = (codes & 4 ? table.y : table.x) >> 8 * (codes & 3) & 255;
    bytes |= (codes & 8 ? (byte >> 7) * 255 : byte) << 8 * i;
  }
  return bytes;
}

}  // namespace longskim::cuda
