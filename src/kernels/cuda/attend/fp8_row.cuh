// DeepSeek's stored row: 448 FP8 codes, 64 bf16 values and 7 scales. It starts at any byte, so the
// aligned pieces that cover it are copied to its row of a tile, and it is unpacked where it lies.
#pragma once

#include "kernels/cuda/attend/tile.cuh"
#include "kernels/cuda/attend/work.h"
#include "kernels/cuda/instructions/convert.cuh"
#include "kernels/cuda/warp.cuh"

namespace longskim::cuda::attend {

inline constexpr int kFp8RowBytes =
    encoded_bytes({RowEncoding::kFp8, kLatentWidth, kLatentRotaryWidth});

// Takes a code from the high byte of each half. Moved to where bf16 keeps its exponent and
// fraction, a code reads as its value over 2^120, even if it is subnormal.
__device__ inline uint32_t scale_codes(uint32_t codes, uint32_t scales) {
  constexpr uint32_t kTwoTo120 = 0x7B807B80;
  const uint32_t tiny = (codes & 0x80008000) | (codes >> 4 & 0x07F007F0);
  return fma_bf16(fma_bf16(tiny, kTwoTo120, 0), scales, 0);
}

// By a whole warp, with eight lanes to a row, which starts `skew` bytes into its copy. A lane makes
// the same piece of every panel.
template <int kRows>
__device__ void unpack_fp8_row(Tile<kRows, kLatentWidth>& tile, int row, unsigned skew) {
  static_assert(kFp8Run == kPanelWidth && kLatentRotaryWidth == kPanelWidth);
  constexpr int kRuns = kLatentWidth / kPanelWidth - 1;
  const int piece = lane_index() % kPanelPieces;

  // From byte 64 · half_panel + byte of the stored row.
  const auto read = [&]<int kWords>(uint32_t(&words)[kWords], int half_panel, unsigned byte) {
    const auto aligned = [&](int i) {
      const unsigned word = (skew + byte) / 4 + half_panel % 2 * 16 + i;
      const uint4* start = &tile.at(word / 32, row, word % 32 / 4);
      return reinterpret_cast<const uint32_t*>(start +
                                               half_panel / 2 * kRows * kPanelPieces)[word % 4];
    };
#pragma unroll
    for (int i = 0; i < kWords; ++i)
      words[i] = __funnelshift_r(aligned(i), aligned(i + 1), 8 * skew);
  };
  uint32_t codes[kRuns][2], tail[4], exponents[2];
#pragma unroll
  for (int run = 0; run < kRuns; ++run) read(codes[run], run, 8 * piece);
  read(tail, kRuns, 16 * piece);
  read(exponents, kRuns + 2, 0);
  __syncwarp();

#pragma unroll
  for (int run = 0; run < kRuns; ++run) {
    const uint32_t scales = __byte_perm(exponents[run / 4], 0, 0x4040 + run % 4 * 0x0101) << 7;
    const auto pair = [&](int i) {
      return scale_codes(__byte_perm(codes[run][i / 2], 0, i % 2 == 0 ? 0x1404 : 0x3424), scales);
    };
    tile.at(run, row, piece) = {pair(0), pair(1), pair(2), pair(3)};
  }
  tile.at(kRuns, row, piece) = {tail[0], tail[1], tail[2], tail[3]};
}

}  // namespace longskim::cuda::attend
