// The scales of encoded rows, from the largest size among the values that each covers.
#pragma once

#include "base/floats.h"
#include "kernels/row_format.h"

namespace longskim::reference {

// The floor of 1e-4 and the power-of-two scales are DeepSeek's.
LONGSKIM_ANYWHERE uint8_t fp8_scale(float largest) {
  return e8m0_at_least(std::max(largest, 1e-4F) / 448);
}

LONGSKIM_ANYWHERE uint8_t fp4_scale(float largest, float largest_in_row) {
  const int smallest = 2;  // half of it is still a normal float32
  const int floor = std::max(e8m0_at_least(largest_in_row / 6) - kFp4ScaleSpread, smallest);
  return std::max<int>(floor, e8m0_at_least(largest / 6));
}

// E4M3, and never zero.
LONGSKIM_ANYWHERE uint8_t fine_fp4_scale(float largest) {
  return Fp8::encode(std::max(largest / 6, 0x1p-9F));
}

}  // namespace longskim::reference
