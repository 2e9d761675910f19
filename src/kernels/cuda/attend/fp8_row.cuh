// A warp's way from a row of 448 FP8 values, 64 bf16 values and 7 scales to a row of a tile. Rows
// start at any byte, so the lanes load the aligned words that cover one, and shift as they unpack.
#pragma once

#include "kernels/cuda/attend/tile.cuh"
#include "kernels/cuda/attend/work.h"
#include "kernels/cuda/instructions/convert.cuh"
#include "kernels/cuda/warp.cuh"

namespace longskim::cuda::attend {

class Fp8Row {
 public:
  // Only starts the loads. A null row is all zeros.
  __device__ void fetch(const uint8_t* row) {
    const int lane = lane_index();
    skew_ = reinterpret_cast<uintptr_t>(row) % 16;
    codes_ = {};
    tail_ = {};
    scale_ = 0;
    if (!row) return;
    if (lane <= kCodeLanes) codes_ = reinterpret_cast<const uint4*>(row - skew_)[lane];
    const auto* tail = reinterpret_cast<const uint32_t*>(row + kCodes - skew_ % 4) + lane;
    tail_ = {tail[0], tail[1]};
    if (lane < kCodeLanes) scale_ = row[kCodes + 2 * kLatentRotaryWidth + lane / kLanesOfRun];
  }

  template <int kRows>
  __device__ void unpack(Tile<kRows, kLatentWidth>& tile, int row) const {
    const int lane = lane_index();
    uint32_t words[8] = {codes_.x, codes_.y, codes_.z, codes_.w};
#pragma unroll
    for (int i = 0; i < 4; ++i) words[4 + i] = __shfl_down_sync(kAllLanes, words[i], 1);
#pragma unroll
    for (int i = 0; i < 6; ++i) words[i] = skew_ & 8 ? words[i + 2] : words[i];
#pragma unroll
    for (int i = 0; i < 5; ++i) words[i] = skew_ & 4 ? words[i + 1] : words[i];

    const uint32_t shift = skew_ % 4 * 0x1111;  // of each byte that __byte_perm picks
    const uint32_t scales = scale_ * 0x00800080;
    const auto pair = [&](int word, uint32_t picks) {
      return scaled(__byte_perm(words[word], words[word + 1], picks + shift), scales);
    };
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const uint4 piece{pair(2 * half, 0x1100), pair(2 * half, 0x3322), pair(2 * half + 1, 0x1100),
                        pair(2 * half + 1, 0x3322)};
      if (lane < kCodeLanes)
        tile.at(lane / kLanesOfRun, row, lane % kLanesOfRun * 2 + half) = piece;
    }
    reinterpret_cast<uint32_t*>(&tile.at(kCodes / kPanelWidth, row, lane / 4))[lane % 4] =
        __byte_perm(tail_.x, tail_.y, 0x3210 + shift);
  }

 private:
  static constexpr int kCodes = kLatentWidth - kLatentRotaryWidth;
  static constexpr int kCodeLanes = kCodes / 16;
  static constexpr int kLanesOfRun = kFp8Run / 16;
  static_assert(kFp8Run == kPanelWidth);

  // Takes a code from the high byte of each half. Moved to where bf16 keeps its exponent and
  // fraction, a code reads as its value over 2^120, even if it is subnormal.
  static __device__ uint32_t scaled(uint32_t codes, uint32_t scales) {
    constexpr uint32_t kTwoTo120 = 0x7B807B80;
    const uint32_t tiny = (codes & 0x80008000) | (codes >> 4 & 0x07F007F0);
    return fma_bf16(fma_bf16(tiny, kTwoTo120, 0), scales, 0);
  }

  uint4 codes_;
  uint2 tail_;
  uint32_t scale_;
  uint32_t skew_;  // bytes from the last multiple of 16 to the row
};

}  // namespace longskim::cuda::attend
