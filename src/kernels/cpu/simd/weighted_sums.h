// Rows summed with weights: attention's values, residual mixing and transposed products.
#pragma once

#include "kernels/cpu/simd/dots.h"

namespace longskim::cpu {
namespace {

// kOutputs rows of kVectors vectors, each of `lanes` values.
template <class Dot, int kOutputs, int kVectors>
LONGSKIM_INLINE void weighted_tile(const WeightedSums& job, int64_t first_output, int64_t col,
                                   int64_t lanes) {
  using Operand = typename Dot::Input;
  F32 sums[kOutputs][kVectors] = {};
  const float* weights = job.weights + first_output * job.weight_pitch;
  const float* source = job.sources + col;
  for (int64_t j = 0; j < job.source_count; ++j, source += job.source_pitch) {
    F32 weight[kOutputs];
    LONGSKIM_UNROLL
    for (int m = 0; m < kOutputs; ++m) weight[m] = splat(weights[m * job.weight_pitch + j]);
    LONGSKIM_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const F32 x = load_up_to(source + v * kLanes, lanes);
      LONGSKIM_UNROLL
      for (int m = 0; m < kOutputs; ++m)
        sums[m][v] = Dot::add(sums[m][v], Operand(weight[m]), Operand(x));
    }
  }
  LONGSKIM_UNROLL
  for (int m = 0; m < kOutputs; ++m) {
    float* out = job.out + (first_output + m) * job.out_pitch + col;
    LONGSKIM_UNROLL
    for (int v = 0; v < kVectors; ++v) store_up_to(out + v * kLanes, sums[m][v], lanes);
  }
}

template <class Dot, int kVectors>
LONGSKIM_INLINE void weighted_columns(const WeightedSums& job, int64_t col, int64_t lanes) {
  for (int64_t m = 0; m < job.out_count; m += kTileTokens) {
    with_count<kTileTokens>(
        job.out_count - m, [&]<int kOutputs>() __attribute__((always_inline)) {
          weighted_tile<Dot, kOutputs, kVectors>(job, m, col, lanes);
        });
  }
}

// With a Dot of pairs, each float of the weights and sources holds two.
template <class Dot>
void weighted_sums(const WeightedSums& shared) {
  const WeightedSums job = shared;  // a copy that the stores cannot alias
  int64_t col = 0;
  for (; col + 4 * kLanes <= job.width; col += 4 * kLanes)
    weighted_columns<Dot, 4>(job, col, kLanes);
  for (; col + kLanes <= job.width; col += kLanes) weighted_columns<Dot, 1>(job, col, kLanes);
  if (col < job.width) weighted_columns<Dot, 1>(job, col, job.width - col);
}

}  // namespace
}  // namespace longskim::cpu
