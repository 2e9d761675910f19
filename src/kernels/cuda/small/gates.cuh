// The coefficients of a hyper-connection.
#pragma once

#include <cfloat>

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

// A thread holds a token's whole matrix, since passing sums between lanes takes longer than adding.
__device__ inline void balance_few_streams(const WriteGates& op, const Tile& tile) {
  const int n = op.streams;
  const auto each = [](const auto& visit) {
#pragma unroll
    for (int i = 0; i < kFewStreams; ++i) visit(i);
  };
  for_each_item(tile, 1, [&](int64_t row, int /*item*/) {
    float shares[kFewStreams][kFewStreams];  // [from, to], and zero past the last stream
    // Divides share(0), share(1) and so on by their sum.
    const auto normalize = [&](float eps, const auto& share) {
      const float sum = (share(0) + share(1)) + (share(2) + share(3));
      const float factor = __fdividef(1, fmaxf(sum + eps, FLT_MIN));
      each([&](int i) { share(i) *= factor; });
    };
    const auto normalize_from = [&](int from, float eps) {
      normalize(eps, [&](int to) -> float& { return shares[from][to]; });
    };
    each([&](int from) {
      float(&own)[kFewStreams] = shares[from];
      const auto used = [&](int to) { return from < n && to < n; };
      each([&](int to) {
        own[to] = used(to) ? gate_logit(op, row, 2, (2 + from) * n + to) : -INFINITY;
      });
      const float top = fmaxf(fmaxf(own[0], own[1]), fmaxf(own[2], own[3]));
      each([&](int to) { own[to] = used(to) ? expf(own[to] - top) : 0; });
      normalize_from(from, 0);
      each([&](int to) { own[to] += used(to) ? op.eps : 0; });
    });
#pragma unroll 1
    for (int round = 0; round < op.sinkhorn_rounds; ++round) {
      if (round > 0) each([&](int from) { normalize_from(from, op.eps); });
      each(
          [&](int to) { normalize(op.eps, [&](int from) -> float& { return shares[from][to]; }); });
    }
    each([&](int from) {
      each([&](int to) {
        if (from < n && to < n) row_of(op.out, row)[to * (n + 1) + from] = shares[from][to];
      });
    });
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
  for_each_item(tile, 1, Team(tile, kWarp), [&](int64_t row, int /*item*/, bool /*live*/) {
    float* shares = row_of(op.out, row);
    each(lane_index(), kWarp, [&](int from) {
      const auto logit = [&](int to) { return gate_logit(op, row, 2, (2 + from) * n + to); };
      float top = -INFINITY;
      each(0, 1, [&](int to) { top = fmaxf(top, logit(to)); });
      each(0, 1, [&](int to) { shares[to * pitch + from] = expf(logit(to) - top); });
      normalize(shares + from, pitch, 0);
      each(0, 1, [&](int to) { shares[to * pitch + from] += op.eps; });
    });
    for (int pass = 1; pass < 2 * op.sinkhorn_rounds; ++pass) {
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
