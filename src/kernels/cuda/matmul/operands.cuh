// How stored weights become the a operand of a tensor core, with no shuffles or repacking.
//
// A *slice* is 64 bytes of each of 16 rows. Lane (g, t) loads bytes 16t to 16t + 15 of rows g and
// g + 8, and uses them where they lie. That takes the columns in a peculiar order, which does not
// matter to a sum so long as x follows it. A *unit* is 8 consecutive columns, or two products.
#pragma once

#include "base/floats.h"
#include "kernels/cuda/instructions/bits.cuh"
#include "kernels/cuda/instructions/convert.cuh"
#include "kernels/cuda/instructions/matrix.cuh"
#include "kernels/cuda/matmul/product.h"

namespace longskim::cuda {

inline constexpr int kUnitCols = 8;
inline constexpr int kTileTokens = 8;

// A lane's part of a slice.
struct Slice {
  uint4 rows[2];
  uint32_t scales[2];  // of each row, the stored scale of the lane's own bytes, if it has one
};

__device__ inline uint32_t word_of(const uint4& words, int index) {
  return index < 2 ? (index == 0 ? words.x : words.y) : (index == 2 ? words.z : words.w);
}

// Each format says how many units a lane has in a row of a slice, how it unpacks one into four
// pairs of bf16, and which columns those are. x is multiplied by kInputFactor, and sums by
// kSumFactor. If lanes have scales of their own, kSliceScaleBytes of them go with a row of a slice,
// and kScaleRows rows share them.

struct Bf16Operands {
  static constexpr Storage kStorage = Storage::kBf16;
  static constexpr int kUnits = 1;
  static constexpr int kSliceScaleBytes = 0;
  static constexpr float kInputFactor = 1, kSumFactor = 1;

  static constexpr int column(int pair, int half) { return 2 * pair + half; }

  __device__ static uint4 unpack(const Slice& slice, int row, int /*unit*/) {
    return slice.rows[row];
  }
};

// A code's 7 bits, put at the bottom of a bf16's exponent, are its value over 2^120, subnormals
// included. The scale, which all lanes share, is applied to each slice's sums.
struct Fp8Operands {
  static constexpr Storage kStorage = Storage::kFp8;
  static constexpr int kUnits = 2;
  static constexpr int kSliceScaleBytes = 0;
  static constexpr float kInputFactor = 0x1p80F, kSumFactor = 0x1p40F;

  static constexpr int column(int pair, int half) { return pair / 2 * 4 + pair % 2 + 2 * half; }

  __device__ static uint4 unpack(const Slice& slice, int row, int unit) {
    const uint2 first = unpack_word(word_of(slice.rows[row], 2 * unit));
    const uint2 second = unpack_word(word_of(slice.rows[row], 2 * unit + 1));
    return {first.x, first.y, second.x, second.y};
  }

  __device__ static float scale(const StoredMatrix& matrix, int64_t index) {
    return matrix.scale_storage == Storage::kF32
               ? __ldg(reinterpret_cast<const float*>(matrix.scales) + index)
               : from_e8m0(__ldg(matrix.scales + index));
  }

 private:
  __device__ static uint2 unpack_word(uint32_t codes) {
    constexpr uint32_t kSize = 0x07F007F0;
    const uint32_t signs = codes & 0x80808080;
    return {select_bits(kSize, codes << 4, signs << 8), select_bits(kSize, codes >> 4, signs)};
  }
};

// FP8 with an E8M0 scale for each 32 × 32, which is applied at once, as for FP4 below.
struct FineFp8Operands : Fp8Operands {
  static constexpr int kSliceScaleBytes = 2, kScaleRows = kFineFp8Block;
  static constexpr float kInputFactor = 1, kSumFactor = 0x1p32F;

  __device__ static uint4 unpack(const Slice& slice, int row, int unit) {
    const uint32_t scales = min(slice.scales[row] + (120 - 32), 255U) * 0x00800080;
    const auto scaled = [&](uint32_t pair) { return fma_bf16(pair, scales, 0x80008000); };
    const uint4 tiny = Fp8Operands::unpack(slice, row, unit);
    return {scaled(tiny.x), scaled(tiny.y), scaled(tiny.z), scaled(tiny.w)};
  }
};

// Likewise, a code's 3 bits are its value over 2^126. A lane's 32 codes share a scale. That is
// applied at once, with as much of the 2^126 as leaves room for scales up to 2^33.
struct Fp4Operands {
  static constexpr Storage kStorage = Storage::kFp4;
  static constexpr int kUnits = 4;
  static constexpr int kSliceScaleBytes = 4, kScaleRows = 1;
  static constexpr float kInputFactor = 1, kSumFactor = 0x1p32F;

  static constexpr int column(int pair, int half) { return pair + 4 * half; }

  __device__ static uint4 unpack(const Slice& slice, int row, int unit) {
    const uint32_t scales = min(slice.scales[row] + (126 - 32), 255U) * 0x00800080;
    const auto pair = [&](uint32_t codes, uint32_t two_shifts) {
      // One copy of each code gives the sign, and the other the size.
      return fma_bf16(codes * two_shifts & 0x81C081C0, scales, 0x80008000);
    };
    const uint32_t low = word_of(slice.rows[row], unit);
    const uint32_t high = low >> 8;
    return {pair(low & 0x000F000F, 0x1040), pair(low & 0x00F000F0, 0x104),
            pair(high & 0x000F000F, 0x1040), pair(high & 0x00F000F0, 0x104)};
  }
};

// A code at the bottom of the fraction of 128 adds itself to it. The scaled weight is rounded to
// bf16.
struct Int4Operands : Fp4Operands {
  static constexpr Storage kStorage = Storage::kInt4;
  static constexpr int kSliceScaleBytes = 8;
  static constexpr float kSumFactor = 1;

  __device__ static uint4 unpack(const Slice& slice, int row, int unit) {
    constexpr uint32_t kOnes = 0x3F803F80, k128 = 0x43004300, kMinus136 = 0xC308C308;
    const uint32_t codes = word_of(slice.rows[row], unit);
    const auto pair = [&](int shift) {
      return fma_bf16(fma_bf16((codes >> shift & 0x000F000F) | k128, kOnes, kMinus136),
                      slice.scales[row] * 0x10001, 0x80008000);
    };
    return {pair(0), pair(4), pair(8), pair(12)};
  }
};

// From the scales of one row of a slice.
template <class Operands>
__device__ uint32_t own_scale(const uint8_t* scales) {
  const unsigned quarter = threadIdx.x % 4;
  if (Operands::kSliceScaleBytes == 8) return reinterpret_cast<const uint16_t*>(scales)[quarter];
  return scales[quarter * Operands::kSliceScaleBytes / 4];
}

template <class Operands>
inline constexpr int kSliceCols = 4 * kUnitCols* Operands::kUnits;

// Calls use(Operands{}) for a storage that experts may have.
template <class Use>
void with_operands(Storage storage, const Use& use) {
  if (storage == Storage::kBf16) return use(Bf16Operands{});
  if (storage == Storage::kFp8) return use(Fp8Operands{});
  if (storage == Storage::kInt4) return use(Int4Operands{});
  return use(Fp4Operands{});
}

// A unit of x.
struct InputUnit {
  float values[kUnitCols];

  __device__ static InputUnit load(const float* x) {
    const float4 low = reinterpret_cast<const float4*>(x)[0];
    const float4 high = reinterpret_cast<const float4*>(x)[1];
    return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
  }

  template <class Operands>
  __device__ uint4 packed() const {
    const auto pair = [&](int index) {
      return pack_bf16(values[Operands::column(index, 0)] * Operands::kInputFactor,
                       values[Operands::column(index, 1)] * Operands::kInputFactor);
    };
    return {pair(0), pair(1), pair(2), pair(3)};
  }

  // What rounding to bf16 loses.
  __device__ InputUnit remainder() const {
    InputUnit lost;
#pragma unroll
    for (int i = 0; i < kUnitCols; ++i) {
      lost.values[i] = values[i] - unpack_bf16(pack_bf16(values[i], 0)).x;
    }
    return lost;
  }
};

// Where a row's unit is kept, so that the four lanes of a token read neighbouring ones together.
template <class Operands>
constexpr unsigned place_of_unit(unsigned unit) {
  constexpr unsigned kUnits = Operands::kUnits;
  return unit / (4 * kUnits) * (4 * kUnits) + unit % kUnits * 4 + unit / kUnits % 4;
}

// A unit of 16 rows of weights, unpacked.
struct WeightUnit {
  uint32_t first[4], second[4];

  template <class Operands>
  __device__ static WeightUnit of(const Slice& slice, int unit) {
    const uint4 upper = Operands::unpack(slice, 0, unit);
    const uint4 lower = Operands::unpack(slice, 1, unit);
    return {{upper.x, lower.x, upper.y, lower.y}, {upper.z, lower.z, upper.w, lower.w}};
  }

  __device__ void multiply(const uint4& x, float (&sums)[4]) const {
    mma_bf16(sums, first, x.x, x.y);
    mma_bf16(sums, second, x.z, x.w);
  }
};

}  // namespace longskim::cuda
