// Reading stored weights. A Row is a piece of one matrix row, from a column that is a multiple of
// kFp8Block on. read(Dot{}, step) unpacks one step of it into what that Dot multiplies.
#pragma once

#include <type_traits>

#include "kernels/cpu/simd/dots.h"

namespace longskim::cpu {
namespace {

constexpr int64_t kMaxDepth = 2048;  // of a piece that is padded, or whose scales are copied

template <int kValueBits>
struct PlainRow {
  static constexpr int kBits = kValueBits;
  static constexpr int64_t kSpareBytes = kMaxDepth * kBits / 8;
  // Up to this many tokens, unpacking again for each tile costs less than a panel.
  static constexpr int64_t kMostStreamed = 12;

  const uint8_t* values;

  LONGSKIM_INLINE void point(const StoredMatrix& matrix, int64_t row, int64_t col,
                             int64_t /*depth*/) {
    values = matrix.values + (row * matrix.cols + col) * kBits / 8;
  }

  // Moves to a copy with zeros after it, so that a last, short step reads nothing beyond the row.
  void pad(int64_t depth, uint8_t* spare) {
    constexpr int64_t kUnitBytes = kPackedUnit * kBits / 8;
    __builtin_memset(spare + depth / kPackedUnit * kUnitBytes, 0, kUnitBytes);
    __builtin_memcpy(spare, values, depth * kBits / 8);
    values = spare;
  }
};

struct F32Row : PlainRow<32> {
  LONGSKIM_INLINE F32 read(Float32Dot /*dot*/, int64_t step) const {
    return load(values + step * kBytes);
  }
};

struct F16Row : PlainRow<16> {
  LONGSKIM_INLINE F32 read(Float32Dot /*dot*/, int64_t step) const {
    return widen_f16(values + step * 2 * kLanes);
  }
};

struct Bf16Row : PlainRow<16> {
  LONGSKIM_INLINE F32 read(Float32Dot /*dot*/, int64_t step) const {
    return widen_bf16(values + step * 2 * kLanes);
  }
#ifdef __AVX512BF16__
  LONGSKIM_INLINE Bytes read(Bf16Dot /*dot*/, int64_t step) const {
    return load<Bytes>(values + step * kBytes);
  }
#endif
};

struct Fp8Row : PlainRow<8> {
  static constexpr int64_t kMostStreamed = kTileTokens;

  float scales[kMaxDepth / kFineFp8Block];  // repeated, where a block is wider

  LONGSKIM_INLINE void point(const StoredMatrix& matrix, int64_t row, int64_t col, int64_t depth) {
    static_assert(kFp8Block == 4 * kFineFp8Block);
    PlainRow::point(matrix, row, col, depth);
    const int shift = __builtin_ctz(matrix.block.cols);
    const auto blocks = [&](int64_t cols) { return (cols + matrix.block.cols - 1) >> shift; };
    const int64_t first =
        (row >> __builtin_ctz(matrix.block.rows)) * blocks(matrix.cols) + (col >> shift);
    const bool is_e8m0 = matrix.scale_storage == Storage::kE8m0;
    const auto scale = [&](int64_t i) {
      return kFp8Gain * (is_e8m0 ? power_of_two(matrix.scales[first + i])
                                 : load<float>(matrix.scales + 4 * (first + i)));
    };
    const int64_t count = blocks(depth);
    int64_t i = 0;
    if (matrix.block.cols == kFp8Block) {
      for (; i < count; ++i) store(scales + 4 * i, Four{1, 1, 1, 1} * scale(i));
    }
    for (; is_e8m0 && i + 4 <= count; i += 4) {
      store(scales + i, kFp8Gain * four_powers_of_two(matrix.scales + first + i));
    }
    for (; i < count; ++i) scales[i] = scale(i);
  }

  LONGSKIM_INLINE F32 read(Float32Dot /*dot*/, int64_t step) const {
    return widen_fp8(values + step * kLanes) * scales[uint64_t(step) / Float32RunDot::kVectors];
  }

  LONGSKIM_INLINE Float32RunDot::Weights read(Float32RunDot /*dot*/, int64_t step) const {
    Float32RunDot::Weights run;
    LONGSKIM_UNROLL
    for (int i = 0; i < Float32RunDot::kVectors; i += 2) {
      widen_fp8_pair(values + step * kFineFp8Block + i * kLanes, run.values + i);
    }
    LONGSKIM_UNROLL
    for (F32& value : run.values) value *= scales[step];
    return run;
  }
#ifdef __AVX512BF16__
  // Exact for scales that are powers of two.
  LONGSKIM_INLINE Bytes read(Bf16Dot /*dot*/, int64_t step) const {
    const Float32RunDot::Weights run = read(Float32RunDot{}, step);
    return round_to_bf16(run.values[0], run.values[1]);
  }
#endif
};

// The Dot that streams a Row fastest, of those with the same bits.
template <class Dot, class Row>
struct Streaming {
  using Type = Dot;
  static constexpr int64_t kMostTokens = Row::kMostStreamed;
};
template <>
struct Streaming<Float32Dot, Fp8Row> {
  using Type = Float32RunDot;
  static constexpr int64_t kMostTokens = Fp8Row::kMostStreamed;
};
#ifdef __AVX512BF16__
template <>
struct Streaming<Bf16Dot, Bf16Row> {
  using Type = Bf16Dot;
  static constexpr int64_t kMostTokens = 36;  // there is nothing to unpack
};
#endif

struct Int8Row : PlainRow<8> {
  const uint8_t* scales;

  LONGSKIM_INLINE void point(const StoredMatrix& matrix, int64_t row, int64_t col, int64_t depth) {
    PlainRow::point(matrix, row, col, depth);
    scales = matrix.scales + 4 * (row * steps_over(matrix.cols, kInt8Block) + col / kInt8Block);
  }

  LONGSKIM_INLINE F32 read(Float32Dot /*dot*/, int64_t step) const {
    return widen_int8(values + step * kLanes) *
           load<float>(scales + 4 * (step * kLanes / kInt8Block));
  }

  LONGSKIM_INLINE Int8Dot::Weights read(Int8Dot /*dot*/, int64_t step) const {
    Int8Dot::Weights weights{.scale = splat(load<float>(scales + 4 * step))};
    LONGSKIM_UNROLL
    for (int i = 0; i < Int8Dot::kVectors; ++i) {
      weights.codes[i] = load<Bytes>(values + step * kInt8Block + i * kBytes);
    }
    return weights;
  }
};

// A weight is (the table's entry for its code - kFp4Bias) × half of its block's scale.
struct Fp4Codes {
  static constexpr Sixteen kTable = kBiasedFp4;
  static constexpr int64_t kScaleBytes = 1;

  static LONGSKIM_INLINE float scale(const uint8_t* stored) { return power_of_two(*stored); }

  // Four lanes to a block.
  static LONGSKIM_INLINE F32 scales(const uint8_t* stored) {
    // A word of just a step's scales is broadcast straight from memory.
    using Word = std::conditional_t<kLanes == 16, uint32_t,
                                    std::conditional_t<kLanes == 8, uint16_t, uint8_t>>;
    using Words = Word __attribute__((vector_size(kBytes)));
    const auto exponents = U32(Words{} + load<Word>(stored));
    const U32 first_bit = U32(lane_numbers() >> 2) * 8U;
    const U32 moved = kLanes < 16 ? exponents << (23U - first_bit) : exponents >> first_bit << 23;
    return F32(moved & 0x7F800000U);
  }
};

struct Int4Codes {
  static constexpr Sixteen kTable = {4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19};
  static constexpr int64_t kScaleBytes = 2;

  static LONGSKIM_INLINE float scale(const uint8_t* stored) {
    return 2 * __builtin_bit_cast(float, uint32_t{load<uint16_t>(stored)} << 16);
  }

  static LONGSKIM_INLINE F32 scales(const uint8_t* stored) {
    uint32_t pairs[2] = {};
    __builtin_memcpy(pairs, stored, kLanes / 2);
    const U32 own_pair = first_lanes(8) ? U32{} + pairs[0] : U32{} + pairs[1];
    return F32(own_pair >> (U32(lane_numbers() & 4) * 4U) << 16) * 2;
  }
};

template <class Codes>
struct NibbleRow : PlainRow<4> {
  static constexpr int64_t kScaleBytes = kMaxDepth / kFp4Block * Codes::kScaleBytes;
  static constexpr int64_t kSpareBytes = PlainRow::kSpareBytes + kScaleBytes;

  const uint8_t* scales;

  static LONGSKIM_INLINE int64_t scale_bytes(int64_t cols) {
    return uint64_t(cols) / kFp4Block * Codes::kScaleBytes;
  }

  LONGSKIM_INLINE void point(const StoredMatrix& matrix, int64_t row, int64_t col, int64_t depth) {
    PlainRow::point(matrix, row, col, depth);
    scales = matrix.scales + scale_bytes(row * matrix.cols + col);
  }

  void pad(int64_t depth, uint8_t* spare) {
    PlainRow::pad(depth, spare + kScaleBytes);
    __builtin_memset(spare, 0, kScaleBytes);
    __builtin_memcpy(spare, scales, scale_bytes(depth));
    scales = spare;
  }

  LONGSKIM_INLINE F32 read(Float32Dot /*dot*/, int64_t step) const {
    return widen_nibbles(Codes::kTable, values + step * kLanes / 2) *
           (Codes::scale(scales + scale_bytes(step * kLanes)) / 2);
  }

  LONGSKIM_INLINE Fp4Dot::Weights read(Fp4Dot /*dot*/, int64_t step) const {
    const auto pairs = load<Bytes>(values + step * kBytes);
    return {look_up(Codes::kTable, pairs & 15), look_up(Codes::kTable, Bytes(U32(pairs) >> 4) & 15),
            Codes::scales(scales + step * scale_bytes(Fp4Dot::kStep))};
  }
};

using Fp4Row = NibbleRow<Fp4Codes>;
using Int4Row = NibbleRow<Int4Codes>;

// Calls put(step, weights) for each step of a piece of a row.
template <class Dot, class Row, class Put>
LONGSKIM_INLINE void unpack(const StoredMatrix& matrix, int64_t row, int64_t col, int64_t depth,
                            const Put& put) {
  Row piece;
  piece.point(matrix, row, col, depth);
  uint8_t spare[Row::kSpareBytes];
  if (depth % Dot::kStep != 0) piece.pad(depth, spare);
  const int64_t steps = steps_over(depth, Dot::kStep);
  int64_t step = 0;
  if constexpr (std::is_same_v<typename Streaming<Dot, Row>::Type, Float32RunDot>) {
    for (int64_t run = 0; run < depth / Float32RunDot::kStep; ++run) {
      const Float32RunDot::Weights weights = piece.read(Float32RunDot{}, run);
      LONGSKIM_UNROLL
      for (int i = 0; i < Float32RunDot::kVectors; ++i) put(step++, weights.values[i]);
    }
  }
  for (; step < steps; ++step) put(step, piece.read(Dot{}, step));
}

}  // namespace
}  // namespace longskim::cpu
