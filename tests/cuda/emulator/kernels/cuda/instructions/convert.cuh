// The twin of src/kernels/cuda/instructions/convert.cuh.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace longskim::emulator {

inline uint32_t round_to_bf16(float x) {
  const uint32_t bits = __float_as_uint(x);
  return isnan(x) ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// Rounds to the neighbour whose last bit is set, so that a second rounding does no harm.
inline float round_to_odd(double x) {
  const auto nearest = static_cast<float>(x);
  if (nearest == x || isnan(x)) return nearest;
  return __uint_as_float((__float_as_uint(nearest) - (fabsf(nearest) > fabs(x))) | 1);
}

}  // namespace longskim::emulator

namespace longskim::cuda {

inline uint32_t pack_bf16(float first, float second) {
  return emulator::round_to_bf16(first) | emulator::round_to_bf16(second) << 16;
}

inline float2 unpack_bf16(uint32_t pair) {
  return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xFFFF0000)};
}

inline uint32_t fma_bf16(uint32_t a, uint32_t b, uint32_t c) {
  const float2 left = unpack_bf16(a), right = unpack_bf16(b), sum = unpack_bf16(c);
  return pack_bf16(emulator::round_to_odd(double{left.x} * right.x + sum.x),
                   emulator::round_to_odd(double{left.y} * right.y + sum.y));
}

inline float fast_exp2(float x) { return x < -126 ? 0 : exp2f(x); }

}  // namespace longskim::cuda
