// Brings a block's tiles of keys into shared memory, as bf16, with zeros past the last key.
#pragma once

#include "kernels/cuda/attend/fp8_row.cuh"
#include "kernels/cuda/attend/share.cuh"
#include "kernels/cuda/instructions/copy.cuh"

namespace longskim::cuda::attend {

// Each of kWarps warps moves its own rows of every tile. Finding a row takes two loads, one after
// the other, so the lanes of a warp find its next 32 together. For each tile in turn, a warp calls
// prepare(), start() once the tile's place is free, and finish().
template <int kQueries, int kKeys, int kWidth, bool kOwnValues, int kWarps>
class Gather {
 public:
  using Rows = Tile<kKeys, kWidth>;
  using Place = Rows[kOwnValues ? 2 : 1];  // keys, then values

  __device__ Gather(const Work& work, const Share<kQueries, kKeys>& share, int warp)
      : share_(share),
        log_is_fp8_(work.op.keys.format.encoding == RowEncoding::kFp8),
        first_row_(warp * kRows) {}

  __device__ void prepare(int tile) {
    first_lane_ = (tile - share_.first_tile()) * kRows % kWarp;
    if (first_lane_ == 0) {
      key_ = share_.template key<kOwnValues>(tile + lane_index() / kRows,
                                             first_row_ + lane_index() % kRows);
    }
    if constexpr (kTakesFp8) {
      unpacks_ = log_is_fp8_ && share_.is_in_log(tile);
      if (unpacks_) fetch(0);
    }
  }

  __device__ void start(Place& place, uint8_t (&first_seers)[kKeys]) {
    const unsigned row = lane_index() - first_lane_;
    if (row < kRows) first_seers[first_row_ + row] = key_.first_seer;
    if (unpacks_) return;
    copy(key_.row, place[0]);
    if constexpr (kOwnValues) copy(key_.value, place[1]);
    commit_copies();
  }

  // Other warps' rows need a barrier as well.
  __device__ void finish(Place& place) {
    if (!unpacks_) return await_copies<0>();
    if constexpr (kTakesFp8) {
#pragma unroll 1
      for (int first = 0; first < kRows; first += kFetchedRows) {
        if (first > 0) fetch(first);
#pragma unroll
        for (int i = 0; i < kFetchedRows; ++i) fetched_[i].unpack(place[0], first_row_ + first + i);
      }
    }
  }

 private:
  static constexpr int kRows = kKeys / kWarps;
  static constexpr bool kTakesFp8 = kWidth == kLatentWidth;
  static constexpr int kFetchedRows = 4;  // each holds 8 registers

  // Of this warp's rows in this tile.
  __device__ const uint8_t* address_of(int row, const uint8_t* found) const {
    return reinterpret_cast<const uint8_t*>(
        __shfl_sync(kAllLanes, reinterpret_cast<unsigned long long>(found), first_lane_ + row));
  }

  __device__ void fetch(int first) {
#pragma unroll
    for (int i = 0; i < kFetchedRows; ++i) fetched_[i].fetch(address_of(first + i, key_.row));
  }

  // Eight lanes to a row.
  __device__ void copy(const uint8_t* found, Rows& rows) const {
    const int piece = lane_index() % kPanelPieces;
#pragma unroll
    for (int first = 0; first < kRows; first += kWarp / kPanelPieces) {
      const int row = first + lane_index() / kPanelPieces;
      const auto source = reinterpret_cast<uintptr_t>(address_of(row, found));
#pragma unroll
      for (int panel = 0; panel < Rows::kPanels; ++panel) {
        copy_async<16>(&rows.at(panel, first_row_ + row, piece),
                       reinterpret_cast<const void*>(source + 16 * piece + 2 * kPanelWidth * panel),
                       source != 0);
      }
    }
  }

  const Share<kQueries, kKeys>& share_;
  const bool log_is_fp8_;
  const int first_row_;
  Key key_;
  int first_lane_ = 0;  // that found a row of this tile
  bool unpacks_ = false;
  Fp8Row fetched_[kFetchedRows];
};

}  // namespace longskim::cuda::attend
