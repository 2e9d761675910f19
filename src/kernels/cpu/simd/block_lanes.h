// A dot product for 4-bit weights on x86, where Fp4Dot spends half its instructions on widening and
// scaling sums. This one gives each block a lane, so that a whole block is added up first. It takes
// rows that are a multiple of kRowUnit long, as every released model's are.
#pragma once

#include "kernels/cpu/simd/product.h"

#ifdef __AVX512F__
#include "kernels/cpu/simd/block_lanes_avx512.h"
#else
#include "kernels/cpu/simd/block_lanes_avx2.h"
#endif

namespace longskim::cpu {
namespace {

constexpr int64_t kRowUnit = 256;

// Four steps of Fp4Dot, with the same rounding of inputs. There a block has four lanes of a vector.
// Transposed, it has one lane of four vectors.
struct BlockLaneDot {
  static constexpr int64_t kStep = 4 * Fp4Dot::kStep;
  static constexpr int kTokens = 1;
  static constexpr int kVectors = 8;  // each quarter of the blocks: its even columns, then its odd

  struct Weights {
    Bytes codes[kVectors];
    F32 scale;
  };
  struct Input {
    Bytes codes[kVectors];
    BlockSums unbias;
    F32 scale;
  };

  static LONGSKIM_INLINE Input pack(const float* x) {
    Input input{};
    Bytes even[4], odd[4], scales[4];
    for (int i = 0; i < 4; ++i) {
      const Fp4Dot::Input part = Fp4Dot::pack(x + i * Fp4Dot::kStep);
      even[i] = part.even;
      odd[i] = part.odd;
      scales[i] = Bytes(part.scale);
    }
    transpose_fours(even);
    transpose_fours(odd);
    transpose_fours(scales);
    input.scale = F32(scales[0]);
    for (int i = 0; i < 4; ++i) {
      input.codes[2 * i] = even[i];
      input.codes[2 * i + 1] = odd[i];
    }
    for (const Bytes& codes : input.codes) {
      input.unbias = add_products(input.unbias, Bytes{} + kFp4Bias, -codes);
    }
    return input;
  }

  // The rows share each load of an input.
  template <int kRows>
  static LONGSKIM_INLINE void add_rows(F32* sums, const Weights* w, const Input& x) {
    BlockSums whole[kRows];
    LONGSKIM_UNROLL
    for (BlockSums& each : whole) each = x.unbias;
    LONGSKIM_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      const Bytes input = kRows > 1 ? in_register(x.codes[i]) : x.codes[i];
      LONGSKIM_UNROLL
      for (int r = 0; r < kRows; ++r) whole[r] = add_products(whole[r], w[r].codes[i], input);
    }
    LONGSKIM_UNROLL
    for (int r = 0; r < kRows; ++r) {
      sums[r] = fma(to_float(total_of(whole[r])), w[r].scale * x.scale, sums[r]);
    }
  }

  static LONGSKIM_INLINE F32 add(F32 sum, const Weights& w, const Input& x) {
    add_rows<1>(&sum, &w, x);
    return sum;
  }
};

template <>
constexpr int64_t kLongestPiece<BlockLaneDot> = 4096;

template <class Codes>
struct BlockLaneRow : NibbleRow<Codes> {
  static constexpr int64_t kMostStreamed = BlockLaneDot::kTokens;
  static constexpr int64_t kStepBytes = BlockLaneDot::kStep / 2;

  int64_t whole_steps;

  LONGSKIM_INLINE void point(const StoredMatrix& matrix, int64_t row, int64_t col, int64_t depth) {
    NibbleRow<Codes>::point(matrix, row, col, depth);
    whole_steps = uint64_t(depth) / BlockLaneDot::kStep;
  }

  void pad(int64_t /*depth*/, uint8_t* /*spare*/) {}  // read() stays within the row

  // A row may end half way through a step. The first half then stands in for the second, whose
  // inputs are zero.
  LONGSKIM_INLINE BlockLaneDot::Weights read(BlockLaneDot /*dot*/, int64_t step) const {
    const bool is_whole = BlockLaneDot::kStep == kRowUnit || step < whole_steps;
    const uint8_t* first = this->values + step * kStepBytes;
    const uint8_t* second = first + (is_whole ? kStepBytes / 2 : 0);
    Bytes pairs[] = {load<Bytes>(first), load<Bytes>(first + kBytes), load<Bytes>(second),
                     load<Bytes>(second + kBytes)};
    transpose_fours(pairs);
    BlockLaneDot::Weights w;
    LONGSKIM_UNROLL
    for (int i = 0; i < 4; ++i) {
      w.codes[2 * i] = look_up(Codes::kTable, pairs[i] & 15);
      w.codes[2 * i + 1] = look_up(Codes::kTable, Bytes(U32(pairs[i]) >> 4) & 15);
    }
    w.scale = scales_by_lane(Codes{}, this->scales + this->scale_bytes(step * BlockLaneDot::kStep),
                             is_whole);
    return w;
  }
};

// With 32 registers, a panel of unpacked weights feeds twelve dot products at once.
struct BlockLanePanelDot : BlockLaneDot {
  static constexpr int kTokens = 3;
};

template <>
constexpr int64_t kLongestPiece<BlockLanePanelDot> = kLongestPiece<BlockLaneDot>;

template <int kTokens>
struct DotTile<BlockLanePanelDot, kTokens> : DotTile<BlockLaneDot, kTokens> {
  template <class WeightsOf>
  LONGSKIM_INLINE void add(int64_t step, const WeightsOf& weights_of) {
    const auto x = [&](int t) -> const auto& {
      return reinterpret_cast<const BlockLaneDot::Input*>(this->input + t * this->pitch)[step];
    };
    BlockSums whole[kTokens][kTileRows];
    LONGSKIM_UNROLL
    for (int i = 0; i < BlockLaneDot::kVectors; ++i) {
      Bytes inputs[kTokens];
      LONGSKIM_UNROLL
      for (int t = 0; t < kTokens; ++t) inputs[t] = in_register(x(t).codes[i]);
      LONGSKIM_UNROLL
      for (int r = 0; r < kTileRows; ++r) {
        const Bytes codes = in_register(weights_of(r).codes[i]);
        LONGSKIM_UNROLL
        for (int t = 0; t < kTokens; ++t) {
          BlockSums sum = add_products(i == 0 ? x(t).unbias : whole[t][r], codes, inputs[t]);
          asm volatile("" : "+v"(sum));  // or GCC would finish one sum before the next
          whole[t][r] = sum;
        }
      }
    }
    LONGSKIM_UNROLL
    for (int t = 0; t < kTokens; ++t) {
      LONGSKIM_UNROLL
      for (int r = 0; r < kTileRows; ++r) {
        F32& sum = this->sums[t][r];
        sum = fma(to_float(total_of(whole[t][r])), weights_of(r).scale * x(t).scale, sum);
      }
    }
  }
};

}  // namespace
}  // namespace longskim::cpu
