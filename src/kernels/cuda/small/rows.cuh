// Ops that work within one row.
#pragma once

#include "kernels/cuda/small/tile.cuh"
#include "kernels/reference/activations.h"

namespace longskim::cuda::small {

// A team takes each run. A thread keeps its first few packs in registers, with their weights, and
// reads any others again for each pass.
template <int N, bool kWeighted>
__device__ void normalize(const Norm& op, const Tile& tile) {
  constexpr int kHeld = Norm::held_packs(kWeighted);
  const int width = static_cast<int>(op.width);
  const Team team(tile, (width + kHeld * N - 1) / (kHeld * N));
  const auto col_of = [&](int pack) { return (pack * team.size + team.rank) * N; };
  const auto weights_at = [&](int col) {
    return kWeighted && col < width ? load<N>(op.weights + col)
                                    : pack_of<N>([](int /*i*/) { return 1.0F; });
  };
  Pack<N> held_weights[kHeld];
#pragma unroll
  for (int i = 0; i < kHeld; ++i) held_weights[i] = weights_at(col_of(i));
  const float per_value = 1 / static_cast<float>(width);

  for_each_item(tile, tile.cols(op.x.cols) / width, team, [&](int64_t row, int item, bool live) {
    const int64_t start = tile.first_col + int64_t{item} * width;
    const float* x = row_of(op.x, row) + start;
    const int end = live ? width : 0;
    Pack<N> held[kHeld] = {};
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      if (col_of(i) < end) held[i] = load<N>(x + col_of(i));
    }
    // Calls visit(col, values, weights).
    const auto sweep = [&](const auto& visit) {
#pragma unroll
      for (int i = 0; i < kHeld; ++i) {
        if (col_of(i) < end) visit(col_of(i), held[i], held_weights[i]);
      }
#pragma unroll 1
      for (int col = col_of(kHeld); col < end; col += team.size * N) {
        visit(col, load<N>(x + col), weights_at(col));
      }
    };
    const auto mean_of = [&](const auto& term) {
      Pack<N> sums = {};
      sweep([&](int /*col*/, const Pack<N>& values, const Pack<N>& /*weights*/) {
        sums = pack_of<N>([&](int i) { return sums[i] + term(values[i]); });
      });
#pragma unroll
      for (int i = 1; i < N; ++i) sums[0] += sums[i];
      return team.sum(sums[0]) * per_value;
    };
    const float mean = op.center ? mean_of([](float value) { return value; }) : 0;
    const float square = mean_of([&](float value) { return (value - mean) * (value - mean); });
    const float factor = op.scale * rsqrtf(square + op.eps);
    float* out = row_of(op.out, row) + start;
    sweep([&](int col, const Pack<N>& values, const Pack<N>& weights) {
      const Pack<N> bias = op.biases ? load<N>(op.biases + col) : Pack<N>{};
      store(out + col,
            pack_of<N>([&](int i) { return (values[i] - mean) * factor * weights[i] + bias[i]; }));
    });
  });
}

template <int N>
__device__ void run(const Norm& op, const Tile& tile) {
  op.weights ? normalize<N, true>(op, tile) : normalize<N, false>(op, tile);
}

template <int N>
__device__ void run(const ops::Add& op, const Tile& tile) {
  for_each_pack<N>(tile, op.out.cols, [&](int64_t row, int64_t col) {
    float* out = row_of(op.out, row) + col;
    const Pack<N> x = load<N>(row_of(op.x, row) + col);
    const Pack<N> before = load<N>(out);
    store(out, pack_of<N>([&](int i) { return before[i] + x[i]; }));
  });
}

template <int N>
__device__ void run(const ops::Glu& op, const Tile& tile) {
  for_each_pack<N>(tile, op.out.cols, [&](int64_t row, int64_t col) {
    const Pack<N> gate = load<N>(row_of(op.gate, row) + col);
    const Pack<N> value = load<N>(row_of(op.value, row) + col);
    store(row_of(op.out, row) + col,
          pack_of<N>([&](int i) { return reference::activate(op.activation, gate[i], value[i]); }));
  });
}

// The tile's columns are those of every run.
template <int N>
__device__ void run(const ops::Mix& op, const Tile& tile) {
  constexpr int kHeld = 8;  // sources that a thread asks for at once
  const int width = static_cast<int>(op.width);
  const int sources = static_cast<int>(op.x.cols) / width;
  const int packs = tile.cols(width) / N;
  const int outputs = static_cast<int>(op.out.cols) / width;
  for_each_item(tile, outputs * packs, [&](int64_t row, int item) {
    const int output = item / packs;
    const int col = static_cast<int>(tile.first_col) + item % packs * N;
    const float* x = row_of(op.x, row) + col;
    const float* weights = row_of(op.weights, row) + output * sources;
    Pack<N> sum = {};
#pragma unroll 1
    for (int first = 0; first < sources; first += kHeld) {
      Pack<N> held[kHeld] = {};
      float shares[kHeld] = {};
#pragma unroll
      for (int j = 0; j < kHeld; ++j) {
        if (first + j >= sources) continue;
        held[j] = load<N>(x + (first + j) * width);
        shares[j] = weights[first + j];
      }
#pragma unroll
      for (int j = 0; j < kHeld; ++j) {
        sum = pack_of<N>([&](int i) { return sum[i] + shares[j] * held[j][i]; });
      }
    }
    store(row_of(op.out, row) + output * width + col, sum);
  });
}

template <int N>
__device__ void run(const ops::Softmax& op, const Tile& tile) {
  const Team team(tile, static_cast<int>(op.x.cols));
  for_each_item(tile, 1, team, [&](int64_t row, int /*item*/, bool live) {
    float* x = row_of(op.x, row);
    const auto sweep = [&](const auto& visit) {
#pragma unroll 1
      for (int col = team.rank; live && col < op.x.cols; col += team.size) visit(x[col]);
    };
    float top = -INFINITY;
    sweep([&](float value) { top = fmaxf(top, value); });
    top = team.max(top);
    float total = 0;
    sweep([&](float value) { total += expf(value - top); });
    total = team.sum(total);
    sweep([&](float& value) { value = expf(value - top) / total; });
  });
}

template <int N>
__device__ void run(const Angles& op, const Tile& tile) {
  for_each_item(tile, op.frequencies.cols, [&](int64_t row, int pair) {
    const auto position = static_cast<float>(access::Token(op.batch, row).position + op.shift);
    // Whole half-turns are taken off in double precision. sincosf() would need a stack for that.
    const double half_turns = double{position * op.radians[pair]} * M_1_PI;
    const double whole = rint(half_turns);
    const float sign = static_cast<int64_t>(whole) % 2 == 0 ? 1.0F : -1.0F;
    float sin = 0;
    float cos = 0;
    sincospif(static_cast<float>(half_turns - whole), &sin, &cos);
    float* out = row_of(op.out, row) + 2 * pair;
    out[0] = sign * cos;
    out[1] = sign * sin;
  });
}

// A thread turns N pairs.
template <int N>
__device__ void run(const ops::Rotate& op, const Tile& tile) {
  const int width = static_cast<int>(op.head_width);
  const int pairs = static_cast<int>(op.angles.cols) / 2;
  const int packs = pairs / N;
  const bool split = op.pairing == ops::Pairing::kSplit;
  for_each_item(tile, tile.cols(op.x.cols) / width * packs, [&](int64_t row, int item) {
    const int pair = item % packs * N;
    float* turned = row_of(op.x, row) + tile.first_col + item / packs * width +
                    (op.leading ? 0 : width - 2 * pairs);
    float* first = turned + (split ? pair : 2 * pair);
    float* second = first + (split ? pairs : N);
    const float* angle = row_of(op.angles, row) + 2 * pair;
    Pack<N> x[] = {load<N>(first), load<N>(second)};
    const Pack<N> angles[] = {load<N>(angle), load<N>(angle + N)};
#pragma unroll
    for (int i = 0; i < 2 * N; i += 2) {
      const float cos = angles[i / N][i % N];
      const float sin = (op.inverse ? -1.0F : 1.0F) * angles[(i + 1) / N][(i + 1) % N];
      const auto turn = [&](float& a, float& b) {
        const float old_a = a;
        a = a * cos - b * sin;
        b = old_a * sin + b * cos;
      };
      split ? turn(x[0][i / 2], x[1][i / 2]) : turn(x[i / N][i % N], x[(i + 1) / N][(i + 1) % N]);
    }
    store(first, x[0]);
    store(second, x[1]);
  });
}

// Butterflies go within a thread, then across a warp, and then through memory.
template <int N>
__device__ void run(const ops::Hadamard& op, const Tile& tile) {
  const int width = static_cast<int>(op.width);
  const int cols = tile.cols(op.x.cols);
  const auto scale_after = [&](int span) {
    return span >= width ? 1 / sqrtf(static_cast<float>(width)) : 1.0F;
  };
  for_each_item(tile, cols / N, Team(tile, 1), [&](int64_t row, int pack, bool live) {
    float* x = row_of(op.x, row) + tile.first_col + N * pack;
    Pack<N> own = {};
    if (live) own = load<N>(x);
#pragma unroll
    for (int half = 1; half < N; half *= 2) {
      own = pack_of<N>([&](int i) { return own[i ^ half] + (i & half ? -own[i] : own[i]); });
    }
#pragma unroll 1
    for (int lanes = 1; lanes < kWarp && lanes * N < width; lanes *= 2) {
      own = pack_of<N>([&](int i) {
        return __shfl_xor_sync(kAllLanes, own[i], lanes) + (pack & lanes ? -own[i] : own[i]);
      });
    }
    const float scale = scale_after(kWarp * N);
    if (live) store(x, pack_of<N>([&](int i) { return own[i] * scale; }));
  });
  for (int half = kWarp * N; half < width; half *= 2) {
    __syncthreads();
    const float scale = scale_after(2 * half);
    for_each_item(tile, cols / 2, [&](int64_t row, int pair) {
      float* x = row_of(op.x, row) + tile.first_col + 2 * pair - (pair & (half - 1));
      const float a = x[0];
      const float b = x[half];
      x[0] = (a + b) * scale;
      x[half] = (a - b) * scale;
    });
  }
}

}  // namespace longskim::cuda::small
