// Brings a block's tiles of keys into shared memory, as bf16, with zeros past the last key.
#pragma once

#include "kernels/cuda/attend/fp8_row.cuh"
#include "kernels/cuda/attend/share.cuh"
#include "kernels/cuda/instructions/copy.cuh"

namespace longskim::cuda::attend {

// Each of kWarps warps moves its own rows of every tile, with eight lanes to a row. For each tile
// in turn it calls find(), start() once the tile's place is free, and finish(). The second tile may
// start before the first is finished.
template <int kQueries, int kKeys, int kWidth, bool kOwnValues, int kWarps>
class Gather {
 public:
  using Rows = Tile<kKeys, kWidth>;
  using Place = Rows[kOwnValues ? 2 : 1];  // keys, then values

  __device__ Gather(const Work& work, const Share<kQueries, kKeys>& share, int warp)
      : share_(share),
        log_is_fp8_(work.op.keys.format.encoding == RowEncoding::kFp8),
        first_row_(warp * kRows) {}

  // Finding a row takes two loads, one after the other, so a warp finds its next 32 together.
  __device__ void find(int tile) {
    if (first_lane(tile) > 0) return;
    key_ = share_.template key<kOwnValues>(tile + lane_index() / kRows,
                                           first_row_ + lane_index() % kRows);
  }

  __device__ void start(int tile, Place& place, uint8_t (&first_seers)[kKeys]) const {
    const unsigned own_row = lane_index() - first_lane(tile);
    if (own_row < kRows) first_seers[first_row_ + own_row] = key_.first_seer;
#pragma unroll
    for (int first = 0; first < kRows; first += kRowsAtOnce) {
      const int row = first + lane_index() / kPanelPieces;
      const uintptr_t source = address_of(tile, row, key_.row);
      if (is_fp8(tile)) {
        const int skew = source % 16;
        copy<ceil_div(15 + kFp8RowBytes, kPanelBytes)>(source - skew, skew + kFp8RowBytes, place[0],
                                                       row);
      } else {
        copy<Rows::kPanels>(source, 2 * kWidth, place[0], row);
      }
      if constexpr (kOwnValues) {
        copy<Rows::kPanels>(address_of(tile, row, key_.value), 2 * kWidth, place[1], row);
      }
    }
    commit_copies();
  }

  // Other warps' rows need a barrier as well.
  __device__ void finish(int tile, Place& place) const {
    await_copies<0>();
    if constexpr (kTakesFp8) {
      if (!is_fp8(tile)) return;
      __syncwarp();
#pragma unroll 1
      for (int first = 0; first < kRows; first += kRowsAtOnce) {
        const int row = first + lane_index() / kPanelPieces;
        unpack_fp8_row(place[0], first_row_ + row, address_of(tile, row, key_.row) % 16);
      }
    }
  }

 private:
  static constexpr int kRows = kKeys / kWarps;
  static constexpr int kRowsAtOnce = kWarp / kPanelPieces;
  static constexpr int kPanelBytes = 2 * kPanelWidth;
  static constexpr bool kTakesFp8 = kWidth == kLatentWidth;
  static_assert(2 * kRows <= kWarp);

  __device__ bool is_fp8(int tile) const {
    return kTakesFp8 && log_is_fp8_ && share_.is_in_log(tile);
  }

  // Of the lanes that found the tile's rows.
  __device__ int first_lane(int tile) const {
    return (tile - share_.first_tile()) * kRows & (kWarp - 1);
  }

  __device__ uintptr_t address_of(int tile, int row, const uint8_t* found) const {
    return __shfl_sync(kAllLanes, reinterpret_cast<unsigned long long>(found),
                       first_lane(tile) + row);
  }

  // The bytes end in the last of the panels.
  template <int kPanels>
  __device__ void copy(uintptr_t source, int bytes, Rows& rows, int row) const {
    const int piece = lane_index() % kPanelPieces;
#pragma unroll
    for (int panel = 0; panel < kPanels; ++panel) {
      const int offset = kPanelBytes * panel + 16 * piece;
      copy_async<16>(&rows.at(panel, first_row_ + row, piece),
                     reinterpret_cast<const void*>(source + offset),
                     source != 0 && (panel + 1 < kPanels || offset < bytes));
    }
  }

  const Share<kQueries, kKeys>& share_;
  const bool log_is_fp8_;
  const int first_row_;
  Key key_;
};

}  // namespace longskim::cuda::attend
