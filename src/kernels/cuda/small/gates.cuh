// The coefficients of a hyper-connection.
#pragma once

#include "kernels/cuda/small/tile.cuh"
#include "kernels/reference/scalars.h"

namespace longskim::cuda::small {

template <class Gates>
__device__ float gate_logit(const Gates& op, int64_t row, int part, int i) {
  return op.scales[part] * row_of(op.z, row)[i] + op.bases[i];
}

template <int N>
__device__ void run(const ReadGates& op, const Tile& tile) {
  for_each_item(tile, op.out.cols, [&](int64_t row, int i) {
    row_of(op.out, row)[i] = reference::sigmoid(gate_logit(op, row, 0, i)) + op.eps;
  });
}

inline constexpr int kFewStreams = 4;

// Each share of one stream in another stays in a register of its own lane.
__device__ inline void balance_few_streams(const WriteGates& op, const Tile& tile) {
  const int n = op.streams;
  const Team team(kFewStreams * kFewStreams);
  const int from = team.rank / kFewStreams;
  const int to = team.rank % kFewStreams;
  const bool used = from < n && to < n;
  const auto sum = [](float value, int step) {
    value += __shfl_xor_sync(kAllLanes, value, step);
    return value + __shfl_xor_sync(kAllLanes, value, 2 * step);
  };
  for_each_item(tile, 1, team, [&](int64_t row, int /*item*/, bool live) {
    const float logit = used ? gate_logit(op, row, 2, (2 + from) * n + to) : -INFINITY;
    float share = expf(logit - warp_max<kFewStreams>(logit));
    share = share / sum(share, 1) + op.eps;
    const auto normalize = [&](int step) {
      share = __fdividef(share, sum(used ? share : 0, step) + op.eps);
    };
#pragma unroll 1
    for (int round = 0; round < op.rounds; ++round) {
      if (round > 0) normalize(1);
      normalize(kFewStreams);
    }
    if (live && used) row_of(op.out, row)[to * (n + 1) + from] = share;
  });
}

// A warp works on the matrix where it lies, with a lane for each column and then for each row.
__device__ inline void balance_many_streams(const WriteGates& op, const Tile& tile) {
  const int n = op.streams;
  const int pitch = n + 1;
  const auto each = [&](int first, int step, const auto& visit) {
#pragma unroll 1
    for (int i = first; i < n; i += step) visit(i);
  };
  const auto normalize = [&](float* values, int step, float eps) {
    float sum = 0;
    each(0, 1, [&](int i) { sum += values[i * step]; });
    each(0, 1, [&](int i) { values[i * step] /= sum + eps; });
  };
  for_each_item(tile, 1, Team(kWarp), [&](int64_t row, int /*item*/, bool /*live*/) {
    float* shares = row_of(op.out, row);
    each(lane_index(), kWarp, [&](int from) {
      const auto logit = [&](int to) { return gate_logit(op, row, 2, (2 + from) * n + to); };
      float top = -INFINITY;
      each(0, 1, [&](int to) { top = fmaxf(top, logit(to)); });
      each(0, 1, [&](int to) { shares[to * pitch + from] = expf(logit(to) - top); });
      normalize(shares + from, pitch, 0);
      each(0, 1, [&](int to) { shares[to * pitch + from] += op.eps; });
    });
    for (int pass = 1; pass < 2 * op.rounds; ++pass) {
      __syncwarp();
      const bool by_rows = pass % 2 == 1;
      each(lane_index(), kWarp, [&](int i) {
        normalize(shares + (by_rows ? i * pitch : i), by_rows ? 1 : pitch, op.eps);
      });
    }
  });
}

template <int N>
__device__ void run(const WriteGates& op, const Tile& tile) {
  const int n = op.streams;
  for_each_item(tile, n, [&](int64_t row, int to) {
    row_of(op.out, row)[to * (n + 1) + n] = 2 * reference::sigmoid(gate_logit(op, row, 1, n + to));
  });
  n <= kFewStreams ? balance_few_streams(op, tile) : balance_many_streams(op, tile);
}

}  // namespace longskim::cuda::small
