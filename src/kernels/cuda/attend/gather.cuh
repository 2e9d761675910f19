// Brings a block's tiles of keys into shared memory, as bf16, with zeros past the last key.
#pragma once

#include "kernels/cuda/attend/fp4_row.cuh"
#include "kernels/cuda/attend/fp8_row.cuh"
#include "kernels/cuda/attend/share.cuh"
#include "kernels/cuda/instructions/copy.cuh"

namespace longskim::cuda::attend {

// Each of kWarps warps moves its own rows of every tile, with eight lanes to a row. It starts the
// tiles in order, each once its place is free.
template <int kQueries, int kKeys, int kWidth, bool kOwnValues, int kWarps>
class Gather {
 public:
  using Rows = Tile<kKeys, kWidth>;

  // Two places, which the tiles take in turn.
  struct Places {
    Rows rows[2][kOwnValues ? 2 : 1];
    uint8_t first_seers[2][kKeys];
    uint8_t skews[2][kKeys];  // bytes from the last multiple of 16 to a stored row

    __device__ Rows& keys(int tile) { return rows[tile & 1][0]; }
    __device__ Rows& values(int tile) { return rows[tile & 1][kOwnValues ? 1 : 0]; }
    __device__ const uint8_t* first_seers_of(int tile) const { return first_seers[tile & 1]; }
  };

  __device__ Gather(const Work& work, const Share<kQueries, kKeys>& share, Places& places, int warp)
      : share_(share),
        places_(places),
        log_encoding_(work.op.keys.format.encoding),
        first_row_(warp * kRows) {
    find(share.first_tile());
  }

  __device__ void start(int tile) {
    const unsigned own_row = lane_index() - first_lane(tile);
    if (own_row < kRows) {
      places_.first_seers[tile & 1][first_row_ + own_row] = key_.first_seer;
      if (kUnpacks)
        places_.skews[tile & 1][first_row_ + own_row] = reinterpret_cast<uintptr_t>(key_.row) % 16;
    }
#pragma unroll
    for (int first = 0; first < kRows; first += kRowsAtOnce) {
      const int row = first + lane_index() / kPanelPieces;
      const uintptr_t source = address_of(tile, row, key_.row);
      if (encoding_of(tile) == RowEncoding::kFineFp4) {
        copy<ceil_div(kFp4RowBytes, kPanelBytes)>(source, kFp4RowBytes, places_.keys(tile), row);
      } else if (encoding_of(tile) == RowEncoding::kFp8) {
        const int skew = source % 16;
        copy<ceil_div(15 + kFp8RowBytes, kPanelBytes)>(source - skew, skew + kFp8RowBytes,
                                                       places_.keys(tile), row);
      } else {
        copy<Rows::kPanels>(source, 2 * kWidth, places_.keys(tile), row);
      }
      if constexpr (kOwnValues) {
        copy<Rows::kPanels>(address_of(tile, row, key_.value), 2 * kWidth, places_.values(tile),
                            row);
      }
    }
    commit_copies();
    if (first_lane(tile + 1) == 0) find(tile + 1);
  }

  // Other warps' rows need a barrier as well.
  __device__ void finish(int tile) const {
    await_copies<0>();
    if constexpr (kUnpacks) {
      if (encoding_of(tile) == RowEncoding::kBf16) return;
      __syncwarp();
#pragma unroll 1
      for (int first = 0; first < kRows; first += kRowsAtOnce) {
        const int row = first_row_ + first + lane_index() / kPanelPieces;
        if (log_encoding_ == RowEncoding::kFp8) {
          unpack_fp8_row(places_.keys(tile), row, places_.skews[tile & 1][row]);
        } else {
          unpack_fp4_row(places_.keys(tile), row);
        }
      }
    }
  }

 private:
  static constexpr int kRows = kKeys / kWarps;
  static constexpr int kRowsAtOnce = kWarp / kPanelPieces;
  static constexpr int kPanelBytes = 2 * kPanelWidth;
  static constexpr bool kUnpacks = kWidth == kLatentWidth;

  __device__ RowEncoding encoding_of(int tile) const {
    return kUnpacks && share_.is_in_log(tile) ? log_encoding_ : RowEncoding::kBf16;
  }

  // Finding a row takes two loads, one after the other, so a warp finds its next 32 together.
  __device__ void find(int tile) {
    key_ = share_.template key<kOwnValues>(tile + lane_index() / kRows,
                                           first_row_ + lane_index() % kRows);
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
  Places& places_;
  const RowEncoding log_encoding_;
  const int first_row_;
  Key key_;
};

}  // namespace longskim::cuda::attend
