// Index keys on their way from a log to the tensor cores. A *run* is 32 consecutive keys, which one
// warp copies to shared memory just as they are stored.
#pragma once

#include "kernels/cuda/instructions/copy.cuh"
#include "kernels/cuda/instructions/permute.cuh"
#include "kernels/cuda/select/select.h"
#include "kernels/cuda/warp.cuh"

namespace longskim::cuda {

inline constexpr int kRunKeys = 32;

// The order of a dot product's terms is free, so lane 4g + t holds values 32t to 32t + 31 of a key
// or a query head. For FP4 those are one block, with one scale.
inline constexpr int kLaneWords = kTensorKeyWidth / 16;

struct LaneKey {
  uint32_t words[kLaneWords];  // int8
  float scale;
};

template <RowEncoding kEncoding>
struct alignas(16) KeyRun {
  static constexpr int kRowWords = encoded_bytes({kEncoding, kTensorKeyWidth}) / 4;

  // A row is an odd number of words, which spreads the lanes over the banks.
  uint32_t rows[kRunKeys][kRowWords];

  __device__ void start_copy(const uint8_t* stored) {
    constexpr int kBytes = sizeof rows;
    auto* bytes = reinterpret_cast<uint8_t*>(this);
#pragma unroll
    for (int first = 0; first < kBytes; first += 16 * kWarp) {
      const int at = first + 16 * lane_index();
      if (first + 16 * kWarp <= kBytes || at < kBytes) copy_async<16>(bytes + at, stored + at);
    }
  }

  __device__ LaneKey read(int key) const {
    const int quarter = lane_index() % 4;
    const uint32_t last = rows[key][kRowWords - 1];
    LaneKey out;
    if constexpr (kEncoding == RowEncoding::kInt8) {
#pragma unroll
      for (int i = 0; i < kLaneWords; ++i) out.words[i] = rows[key][quarter * kLaneWords + i];
      out.scale = __uint_as_float(last);
    } else {
      // Each block is shifted up from the smallest scale that its row may have.
      const uint32_t top = max(max(last & 255, last >> 8 & 255), max(last >> 16 & 255, last >> 24));
      const uint32_t shift = ((last >> 8 * quarter) - top + kFp4ScaleSpread) & 3;
      const uint2 sizes{0x03020100U << shift, 0x0C080604U << shift};  // twice the E2M1 values
#pragma unroll
      for (int i = 0; i < kLaneWords; ++i) {
        const uint32_t codes = rows[key][quarter * kLaneWords / 2 + i / 2];
        const uint32_t positive = look_up_bytes(sizes, codes >> i % 2 * 16);
        const uint32_t negative = look_up_bytes(sizes, (codes ^ 0x88888888) >> i % 2 * 16);
        out.words[i] = positive | negate_bytes(negative);
      }
      out.scale = __uint_as_float(top << 23) * (0.5F / (1 << kFp4ScaleSpread));
    }
    return out;
  }

  // For bytes below 128.
  static __device__ uint32_t negate_bytes(uint32_t bytes) {
    return (0x80808080 - bytes) ^ 0x80808080;
  }
};

}  // namespace longskim::cuda
