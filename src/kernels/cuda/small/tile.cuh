// A block's share of a task, and the ways in which its threads divide it.
#pragma once

#include <algorithm>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/small/shape.h"
#include "kernels/cuda/warp.cuh"

namespace longskim::cuda::small {

using access::row_of;

inline constexpr int kMostBlockThreads = 256;

struct Tile {
  int64_t first_row, first_col;
  int rows, most_cols;
  int threads;
  mutable const Turn* turn;  // until it has come

  // The loops below call it, once a thread knows its first item. Before those, an op may read
  // nothing but weights.
  __device__ void await_turn() const {
    if (turn) await_inputs(*turn);
    turn = nullptr;
  }

  // How many of a task's `all` columns are in the tile.
  __device__ int cols(int64_t all) const {
    return static_cast<int>(std::clamp<int64_t>(all - first_col, 0, int64_t{most_cols}));
  }
};

// N is kPack or 1.
template <int N>
struct alignas(4 * N) Pack {
  float values[N];

  __device__ float& operator[](int i) { return values[i]; }
  __device__ float operator[](int i) const { return values[i]; }
};

template <int N>
__device__ Pack<N> load(const float* source) {
  if constexpr (N == 1) {
    return {*source};
  } else {
    const float4 values = *reinterpret_cast<const float4*>(source);
    return {values.x, values.y, values.z, values.w};
  }
}

template <int N>
__device__ void store(float* target, const Pack<N>& pack) {
  if constexpr (N == 1) {
    *target = pack[0];
  } else {
    *reinterpret_cast<float4*>(target) = float4{pack[0], pack[1], pack[2], pack[3]};
  }
}

// The pack of value(0), value(1) and so on.
template <int N, class Value>
__device__ Pack<N> pack_of(const Value& value) {
  Pack<N> pack;
#pragma unroll
  for (int i = 0; i < N; ++i) pack[i] = value(i);
  return pack;
}

// Calls visit(row, item) for `items` items in each of the tile's rows, a thread for each.
template <class Visit>
__device__ void for_each_item(const Tile& tile, unsigned items, const Visit& visit) {
  unsigned i = threadIdx.x, row = i / items;
  tile.await_turn();
#pragma unroll 1
  for (; i < tile.rows * items; i += tile.threads, row = i / items) {
    visit(tile.first_row + row, static_cast<int>(i - row * items));
  }
}

// Calls visit(row, col) for every Nth of the tile's columns.
template <int N, class Visit>
__device__ void for_each_pack(const Tile& tile, int64_t cols, const Visit& visit) {
  for_each_item(tile, (tile.cols(cols) + N - 1) / N,
                [&](int64_t row, int pack) { visit(row, tile.first_col + N * pack); });
}

struct Partials {
  float of_warp[kMostBlockThreads / kWarp];
};

// Consecutive threads that work together. All the block's teams must reduce at the same time.
struct Team {
  int size;  // a power of two
  int rank;

  // The smallest with at least `threads`, or the whole block.
  __device__ Team(const Tile& tile, int threads)
      : size(size_for(tile, threads)), rank(static_cast<int>(threadIdx.x) & (size - 1)) {}

  __device__ static int size_for(const Tile& tile, int threads) {
    return threads >= tile.threads ? tile.threads : 1 << (32 - __clz(threads - 1));
  }

  template <class Combine>
  __device__ float reduce(float value, const Combine& combine) const {
    const auto across_lanes = [&](int lanes) {
#pragma unroll
      for (int step = kWarp / 2; step > 0; step /= 2) {
        const float other = __shfl_xor_sync(kAllLanes, value, step);
        if (step < lanes) value = combine(value, other);
      }
    };
    across_lanes(size);
    if (size <= kWarp) return value;
    float* partials = shared<Partials>().of_warp;
    if (lane_index() == 0) partials[warp_index()] = value;
    __syncthreads();
    value = partials[warp_index() ^ (lane_index() & (size / kWarp - 1))];
    __syncthreads();
    across_lanes(size / kWarp);
    return value;
  }

  __device__ float sum(float value) const {
    return reduce(value, [](float a, float b) { return a + b; });
  }
  __device__ float max(float value) const {
    return reduce(value, [](float a, float b) { return fmaxf(a, b); });
  }
};

// Calls visit(row, item, live) with a team for each item. A team that has none left is given the
// first again, not live, so that it can take part in reductions.
template <class Visit>
__device__ void for_each_item(const Tile& tile, unsigned items, const Team& team,
                              const Visit& visit) {
  const int shift = __ffs(team.size) - 1;
  const unsigned count = tile.rows * items;
  // Teams within warps need no barriers, so whole warps can leave.
  const unsigned start = team.size <= kWarp ? warp_index() * kWarp : 0;
  unsigned first = start >> shift, own = threadIdx.x >> shift, row = own / items;
  tile.await_turn();
#pragma unroll 1
  for (const unsigned teams = tile.threads >> shift; first < count;
       first += teams, own += teams, row = own / items) {
    const bool live = own < count;
    visit(tile.first_row + (live ? row : 0), live ? static_cast<int>(own - row * items) : 0, live);
  }
}

}  // namespace longskim::cuda::small
