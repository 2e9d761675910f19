// The arithmetic recipes of a dot product, and the register tile that they share.
//
// A Dot multiplies kStep weights by kStep inputs into one vector of partial sums. A product is
// those steps in order, then sum_each(). Tiling changes neither, so it cannot change a bit.
#pragma once

#include "kernels/cpu/simd/common.h"

namespace longskim::cpu {
namespace {

constexpr int kTileRows = 4;

struct Float32Dot {
  static constexpr int64_t kStep = kLanes;
  static constexpr int kTokens = kTileTokens;
  using Weights = F32;
  using Input = F32;

  static LONGSKIM_INLINE Input pack(const float* x) { return load(x); }
  static LONGSKIM_INLINE F32 add(F32 sum, Weights w, Input x) { return fma(w, x, sum); }
};

// Float32Dot's steps over a whole run of columns, with the same packed inputs and the same bits.
// FP8 unpacks in fewer instructions so.
struct Float32RunDot {
  static constexpr int64_t kStep = kFineFp8Block;
  static constexpr int kTokens = kTileTokens;
  static constexpr int kVectors = kStep / kLanes;

  struct Weights {
    F32 values[kVectors];
  };
  using Input = Weights;

  static LONGSKIM_INLINE F32 add(F32 sum, const Weights& w, const Input& x) {
    LONGSKIM_UNROLL
    for (int i = 0; i < kVectors; ++i) sum = fma(w.values[i], x.values[i], sum);
    return sum;
  }
};

#ifdef __AVX512BF16__
struct Bf16Dot {
  static constexpr int64_t kStep = 2 * kLanes;
  static constexpr int kTokens = kTileTokens;
  using Weights = Bytes;
  using Input = Bytes;

  static LONGSKIM_INLINE Input pack(const float* x) {
    return round_to_bf16(load(x), load(x + kLanes));
  }
  static LONGSKIM_INLINE F32 add(F32 sum, Weights w, Input x) { return dot_bf16(sum, w, x); }
};
#endif

// Twice each FP4 value is a whole number. Adding kFp4Bias makes it an unsigned byte.
constexpr uint8_t kFp4Bias = 12;
constexpr Sixteen kBiasedFp4 = {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0};

// kLanes codes, each as its entry in the table less kFp4Bias.
LONGSKIM_INLINE F32 widen_nibbles(Sixteen table, const uint8_t* pairs) {
  uint32_t words[2] = {};
  __builtin_memcpy(words, pairs, kLanes / 2);
  const U32 own_word = first_lanes(8) ? U32{} + words[0] : U32{} + words[1];
  const U32 codes = own_word >> (U32(lane_numbers() & 7) * 4U) & 15U;
  return to_float((I32(look_up(table, Bytes(codes))) & 255) - kFp4Bias);
}

// 4-bit weights times inputs rounded to int8 in blocks. A lane covers eight neighbouring columns,
// so four lanes share a block and its two scales.
struct Fp4Dot {
  static constexpr int64_t kStep = 2 * kBytes;
  static constexpr int kTokens = kTileTokens * 2 / 3;

  struct Weights {
    Bytes even, odd;
    F32 scale;
  };
  struct Input {
    Bytes even, odd;
    I32 unbias;  // takes kFp4Bias out of the sums again
    F32 scale;
  };

  static LONGSKIM_INLINE Input pack(const float* x) {
    I32 codes[2][4];
    float scales[kLanes];
    LONGSKIM_UNROLL
    for (int64_t first = 0; first < kStep; first += kFp4Block) {
      F32 largest{};
      LONGSKIM_UNROLL
      for (int64_t i = first; i < first + kFp4Block; i += kLanes) {
        largest = max(largest, abs(load(x + i)));
      }
      const float scale = largest_lane(largest) / 127;
      const float inverse = scale > 0x1p-126F ? 1 / scale : 0;
      LONGSKIM_UNROLL
      for (int64_t i = first; i < first + kFp4Block; i += kLanes) {
        codes[i / kBytes][i % kBytes / kLanes] = round_to_int(load(x + i) * inverse);
      }
      store(scales + first / 8, Four{} + scale / 2);
    }
    using Pairs = uint16_t __attribute__((vector_size(kStep)));
    const Bytes in_order[] = {narrow_to_bytes(codes[0]), narrow_to_bytes(codes[1])};
    Pairs pairs;  // wider than a register, so load() could not return it
    __builtin_memcpy(&pairs, in_order, kStep);
    const Bytes bias = Bytes{} + kFp4Bias;
    Input input{__builtin_convertvector(pairs, Bytes), __builtin_convertvector(pairs >> 8, Bytes),
                I32{}, load(scales)};
    input.unbias = -dot_bytes(I32{}, bias, input.even, bias, input.odd);
    return input;
  }

  static LONGSKIM_INLINE F32 add(F32 sum, const Weights& w, const Input& x) {
    return fma(to_float(dot_bytes(x.unbias, w.even, x.even, w.odd, x.odd)), w.scale * x.scale, sum);
  }
};

// Int8 weights times inputs rounded to int8, a block of each to a step. A lane sums runs of
// four columns that share an input scale.
struct Int8Dot {
  static constexpr int64_t kStep = kInt8Block;
  static constexpr int kTokens = kTileTokens * 2 / 3;
  static constexpr int kVectors = kStep / kBytes;

  struct Weights {
    Bytes codes[kVectors];
    F32 scale;
  };
  struct Input {
    Bytes codes[kVectors];
    I32 unbias;
    F32 scale;
  };

  static LONGSKIM_INLINE Input pack(const float* x) {
    constexpr int64_t kTurn = 4 * kInt8InputScales;  // columns after which the scales repeat
    float sizes[kTurn] = {};
    for (int64_t i = 0; i < kStep; i += kLanes) {
      store(sizes + i % kTurn, max(load(sizes + i % kTurn), abs(load(x + i))));
    }
    float scales[kLanes], inverses[kTurn];
    for (int64_t i = 0; i < kInt8InputScales; ++i) {
      float largest = 0;
      for (int64_t j = 4 * i; j < 4 * i + 4; ++j) largest = largest > sizes[j] ? largest : sizes[j];
      const float scale = largest / 127;
      for (int64_t lane = i; lane < kLanes; lane += kInt8InputScales) scales[lane] = scale;
      store(inverses + 4 * i, Four{} + (scale > 0x1p-126F ? 1 / scale : 0));
    }
    Input input{.scale = load(scales)};
    for (int i = 0; i < kVectors; ++i) {
      I32 codes[4];
      for (int64_t j = 0, col = i * kBytes; j < 4; ++j, col += kLanes) {
        codes[j] = round_to_int(load(x + col) * load(inverses + col % kTurn));
      }
      input.codes[i] = narrow_to_bytes(codes);
      input.unbias -= dot_signed_bytes(I32{}, Bytes{}, input.codes[i]);
    }
    return input;
  }

  static LONGSKIM_INLINE F32 add(F32 sum, const Weights& w, const Input& x) {
    I32 whole = x.unbias;
    LONGSKIM_UNROLL
    for (int i = 0; i < kVectors; ++i) whole = dot_signed_bytes(whole, w.codes[i], x.codes[i]);
    return fma(to_float(whole), w.scale * x.scale, sum);
  }
};

// The sums of kTileRows rows of weights times kTokens packed inputs, which lie `pitch` bytes apart.
template <class Dot, int kTokens>
struct DotTile {
  const uint8_t* input;
  int64_t pitch;
  F32 sums[kTokens][kTileRows] = {};

  // Adds one step of weights_of(row).
  template <class WeightsOf>
  LONGSKIM_INLINE void add(int64_t step, const WeightsOf& weights_of) {
    LONGSKIM_UNROLL
    for (int row = 0; row < kTileRows; ++row) {
      const typename Dot::Weights& w = weights_of(row);
      LONGSKIM_UNROLL
      for (int t = 0; t < kTokens; ++t) {
        const auto* x = reinterpret_cast<const typename Dot::Input*>(input + t * pitch);
        sums[t][row] = Dot::add(sums[t][row], w, x[step]);
      }
    }
  }

  LONGSKIM_INLINE F32 sum(int token, int row) const {
    if constexpr (requires { Dot::to_order(F32{}); }) return Dot::to_order(sums[token][row]);
    return sums[token][row];
  }

  // Calls emit(token, its four sums).
  template <class Emit>
  LONGSKIM_INLINE void finish(const Emit& emit) const {
    LONGSKIM_UNROLL
    for (int t = 0; t < kTokens; ++t) {
      emit(t, sum_each(sum(t, 0), sum(t, 1), sum(t, 2), sum(t, 3)));
    }
  }
};

}  // namespace
}  // namespace longskim::cpu
