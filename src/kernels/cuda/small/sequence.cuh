// Ops that look back along the sequence, and the delta rule's decay.
#pragma once

#include <cfloat>

#include "kernels/cuda/small/tile.cuh"
#include "kernels/reference/activations.h"

namespace longskim::cuda::small {

// The float32 rows that end with one token's. Unlike access::history_row(), it divides only once.
class RecentRows {
 public:
  __device__ RecentRows(const History& history, const access::Token& token, int64_t row)
      : history_(history),
        own_(row_of(history.fresh, row)),
        ring_(access::pointer<float>(token.chunk.carries + history.ring.offset)),
        earlier_in_chunk_(static_cast<int>(row - token.chunk.first_row)),
        slot_(static_cast<int>(token.position % std::max<int64_t>(history.ring.rows, 1))) {}

  // At most as far as the ring has rows.
  __device__ const float* back(int tokens) const {
    if (tokens <= earlier_in_chunk_) return own_ - tokens * (history_.fresh.pitch >> 2);
    const int slot = slot_ - tokens + (tokens > slot_ ? static_cast<int>(history_.ring.rows) : 0);
    return ring_ + slot * history_.ring.format.width;
  }

 private:
  const History& history_;
  const float *own_, *ring_;
  int earlier_in_chunk_, slot_;
};

template <int N>
__device__ void run(const ShortConvolution& op, const Tile& tile) {
  constexpr int kHeld = 4;  // taps that a thread asks for at once
  const int taps = static_cast<int>(op.taps.rows);
  for_each_pack<N>(tile, op.out.cols, [&](int64_t row, int64_t col) {
    const access::Token token(op.batch, row);
    const RecentRows recent(op.history, token, row);
    Pack<N> sum = {};
#pragma unroll 1
    for (int oldest = static_cast<int>(std::min<int64_t>(taps - 1, token.position)); oldest >= 0;
         oldest -= kHeld) {
      Pack<N> held[kHeld] = {};
#pragma unroll
      for (int j = 0; j < kHeld; ++j) {
        if (j <= oldest) held[j] = load<N>(recent.back(oldest - j) + col);
      }
#pragma unroll
      for (int j = 0; j < kHeld; ++j) {
        if (j > oldest) continue;
        const Pack<N> tap = load<N>(op.weights + (taps - 1 - oldest + j) * op.out.cols + col);
        sum = pack_of<N>([&](int i) { return sum[i] + tap[i] * held[j][i]; });
      }
    }
    store(row_of(op.out, row) + col,
          pack_of<N>([&](int i) { return sum[i] * reference::sigmoid(sum[i]); }));
  });
}

template <int N>
__device__ void run(const Decay& op, const Tile& tile) {
  const int head_width = static_cast<int>(op.x.cols) / static_cast<int>(op.heads);
  for_each_pack<N>(tile, op.x.cols, [&](int64_t row, int64_t col) {
    float* place = row_of(op.x, row) + col;
    const Pack<N> x = load<N>(place);
    const Pack<N> bias = load<N>(op.biases + col);
    const float rate = expf(op.log_rates[static_cast<int>(col) / head_width]);
    store(place, pack_of<N>([&](int i) {
            return reference::decay(x[i] + bias[i], rate, op.lower_bound);
          }));
  });
}

// A few lanes share each pack of channels. Each keeps a running softmax over some of the slots.
template <int N>
__device__ void run(const Pool& op, const Tile& tile) {
  constexpr int kLanes = 4;
  const Team team(tile, kLanes);
  const int ratio = static_cast<int>(op.ratio);
  const int width = static_cast<int>(op.out.cols);
  const int part = static_cast<int>(op.history.ring.format.width) / 2;
  for_each_item(tile, tile.cols(width) / N, team, [&](int64_t row, int pack, bool live) {
    const int col = static_cast<int>(tile.first_col) + N * pack;
    const access::Token token(op.batch, row);
    const bool ends_group = live && (token.position + 1) % ratio == 0;
    Pack<N> top = pack_of<N>([](int /*i*/) { return -FLT_MAX; });
    Pack<N> total = {};
    Pack<N> sum = {};
    if (ends_group) {
      const RecentRows recent(op.history, token, row);
      const int slots = part > width && token.position >= ratio ? 2 * ratio : ratio;
#pragma unroll 1
      for (int back = team.rank; back < slots; back += kLanes) {
        const bool own_group = back < ratio;
        const int first = col + (own_group ? part - width : 0);
        const int place = (own_group ? ratio : 2 * ratio) - 1 - back;
        const Pack<N> value = load<N>(recent.back(back) + first);
        const Pack<N> gate = load<N>(recent.back(back) + part + first);
        const Pack<N> bias = load<N>(op.biases + int64_t{place} * part + first);
#pragma unroll
        for (int i = 0; i < N; ++i) {
          const float rise = gate[i] + bias[i] - top[i];
          const float lesser = expf(-fabsf(rise));
          const float kept = rise > 0 ? lesser : 1;
          const float weight = rise > 0 ? 1 : lesser;
          top[i] = fmaxf(top[i], gate[i] + bias[i]);
          total[i] = total[i] * kept + weight;
          sum[i] = sum[i] * kept + weight * value[i];
        }
      }
    }
    if (__any_sync(kAllLanes, ends_group)) {
      sum = pack_of<N>([&](int i) {
        const float kept = expf(top[i] - warp_max<kLanes>(top[i]));
        const float all = warp_sum<kLanes>(total[i] * kept);
        return __fdividef(warp_sum<kLanes>(sum[i] * kept), ends_group ? all : 1);
      });
    }
    if (live && team.rank == 0) store(row_of(op.out, row) + col, sum);
  });
}

}  // namespace longskim::cuda::small
