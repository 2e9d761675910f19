// Loops that do nothing but read or multiply, to find the most that a processor can.
#pragma once

#include "kernels/cpu/simd/dots.h"

namespace longskim::cpu {
namespace {

template <int kStreams, int kAheadBytes>
uint32_t read_streams(const uint8_t* start, int64_t bytes) {
  const int64_t length = bytes / kStreams;
  U32 sum{};
  for (int64_t offset = 0; offset < length; offset += kCacheLine) {
    LONGSKIM_UNROLL
    for (int stream = 0; stream < kStreams; ++stream) {
      const uint8_t* line = start + stream * length + offset;
      if (kAheadBytes > 0) __builtin_prefetch(line + kAheadBytes);
      LONGSKIM_UNROLL
      for (int64_t i = 0; i < kCacheLine; i += kBytes) sum += load<U32>(line + i);
    }
  }
  return uint32_t(sum_lanes(to_float(I32(sum & 0xFFFFU))));
}

inline uint32_t read_memory(int pattern, const uint8_t* start, int64_t bytes) {
  static constexpr decltype(&read_streams<1, 0>) kPatterns[kReadPatterns] = {
      read_streams<1, 0>, read_streams<1, 1024>, read_streams<2, 0>, read_streams<2, 512>,
      read_streams<4, 0>, read_streams<4, 384>,  read_streams<8, 0>, read_streams<8, 256>};
  return kPatterns[pattern](start, bytes);
}

// As many sums as a matmul's tile has. Each starts from another value and all are used, so the
// compiler can merge or drop none.
template <class Sum, class Add>
LONGSKIM_INLINE int64_t repeat_in_registers(int64_t products, float* result, const Add& add) {
  constexpr int kRounds = 1 << 16;
  Sum sums[kTileTokens][kTileRows];
  int start = 0;
  const auto for_each_sum = [&](const auto& body) __attribute__((always_inline)) {
    LONGSKIM_UNROLL
    for (auto& row : sums) {
      LONGSKIM_UNROLL
      for (Sum& sum : row) body(sum);
    }
  };
  for_each_sum([&](Sum& sum) { sum = __builtin_convertvector(lane_numbers() + ++start, Sum); });
  for (int round = 0; round < kRounds; ++round) for_each_sum([&](Sum& sum) { sum = add(sum); });
  for_each_sum([&](Sum& sum) { *result += sum_lanes(__builtin_convertvector(sum, F32)); });
  return 2 * products * kRounds * kTileTokens * kTileRows;
}

template <class Dot>
int64_t multiply_floats(float* result) {
  float ones[Dot::kStep];
  for (float& one : ones) one = 1 + *result;
  const typename Dot::Input x = Dot::pack(ones);
  return repeat_in_registers<F32>(Dot::kStep, result, [&](F32 sum) { return Dot::add(sum, x, x); });
}

// A sum is its own operand. Otherwise AVX2's products would be worked out once, before the loop.
inline int64_t multiply_bytes(float* result) {
  const Bytes ones = Bytes{} + uint8_t(1 + *result);
  return repeat_in_registers<I32>(kBytes, result,
                                  [&](I32 sum) { return dot_bytes(sum, Bytes(sum), ones); });
}

}  // namespace
}  // namespace longskim::cpu
