// Choosing experts, with a warp for each token.
#pragma once

#include "kernels/cuda/small/tile.cuh"
#include "kernels/reference/activations.h"

namespace longskim::cuda::small {

template <int N>
__device__ void run(const ops::ScoreExperts& op, const Tile& tile) {
  for_each_pack<1>(tile, op.x.cols, [&](int64_t row, int64_t col) {
    float& x = row_of(op.x, row)[col];
    x = reference::expert_score(op.scoring, x);
  });
}

__device__ inline uint64_t warp_best(uint64_t key) {
  const auto own_high = static_cast<uint32_t>(key >> 32);
  const uint32_t high = __reduce_max_sync(kAllLanes, own_high);
  return uint64_t{high} << 32 |
         __reduce_max_sync(kAllLanes, own_high == high ? static_cast<uint32_t>(key) : 0U);
}

// A bit for each group of experts that may be chosen from. Each lane rates one group.
__device__ inline uint32_t open_groups(const ChooseExperts& op, const float* scores, int size) {
  const int group = lane_index();
  uint64_t key = 0;
  if (group < op.groups) {
    key = reference::rank_key(
        reference::sum_of_two_largest(scores + group * size, op.biases + group * size, size),
        group);
  }
  int better = 0;
#pragma unroll 1
  for (int other = 0; other < op.groups; ++other) {
    better += __shfl_sync(kAllLanes, key, other) > key ? 1 : 0;
  }
  return __ballot_sync(kAllLanes, better < op.open_groups);
}

// Each lane stands for every 32nd expert, and holds the best of them that is not yet chosen. When
// that one is, the whole warp looks for the lane's next.
template <int N>
__device__ void run(const ChooseExperts& op, const Tile& tile) {
  const int experts = static_cast<int>(op.scores.cols);
  const int lane = lane_index();
  for_each_item(tile, 1, Team(tile, kWarp), [&](int64_t row, int /*item*/, bool /*live*/) {
    const float* scores = row_of(op.scores, row);
    const int group_size = experts / static_cast<int>(op.groups);
    const uint32_t open = op.groups > 1 ? open_groups(op, scores, group_size) : 1;
    const auto key_of = [&](int expert) {
      const uint64_t key = reference::rank_key(scores[expert] + op.biases[expert], expert);
      return op.groups == 1 || (open >> expert / group_size & 1) != 0 ? key : 0;
    };
    uint64_t own = 0;
#pragma unroll 4
    for (int expert = lane; expert < experts; expert += kWarp) own = std::max(own, key_of(expert));
#pragma unroll 1
    for (int place = 0; place < op.choices.cols; ++place) {
      const uint64_t best = warp_best(own);
      const int owner = reference::index_of(best) % kWarp;
      uint64_t next = 0;
#pragma unroll 1
      for (int expert = owner + kWarp * lane; expert < experts; expert += kWarp * kWarp) {
        if (const uint64_t key = key_of(expert); key < best) next = std::max(next, key);
      }
      next = warp_best(next);
      if (lane != owner) continue;
      own = next;
      row_of<int32_t>(op.choices, row)[place] = reference::index_of(best);
    }
  });
}

// Sorts by counting the choices that come before each. The row of shares holds them meanwhile.
template <int N>
__device__ void run(const ops::ShareExperts& op, const Tile& tile) {
  const int count = static_cast<int>(op.choices.cols);
  for_each_item(tile, 1, Team(tile, kWarp), [&](int64_t row, int /*item*/, bool /*live*/) {
    const float* scores = row_of(op.scores, row);
    int32_t* choices = row_of<int32_t>(op.choices, row);
    float* shares = row_of(op.shares, row);
    float total = 0;
#pragma unroll 1
    for (int own = lane_index(); own < count; own += kWarp) {
      const int32_t expert = choices[own];
      total += scores[expert];
      int place = 0;
#pragma unroll 4
      for (int i = 0; i < count; ++i) place += choices[i] < expert + (i < own ? 1 : 0) ? 1 : 0;
      shares[place] = __int_as_float(expert);
    }
    total = warp_sum(total) + 1e-20F;
    __syncwarp();
#pragma unroll 1
    for (int own = lane_index(); own < count; own += kWarp) {
      const int32_t expert = __float_as_int(shares[own]);
      choices[own] = expert;
      shares[own] = op.scale * (op.normalize ? scores[expert] / total : scores[expert]);
    }
  });
}

}  // namespace longskim::cuda::small
