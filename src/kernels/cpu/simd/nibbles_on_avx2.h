// 4-bit weights with AVX2, which has no dot product of bytes. There the general kernel spends half
// its instructions on widening and scaling 16-bit sums. This one gives each block a lane, so that a
// whole block is added up first. It takes rows of whole steps, as every released model's are.
#pragma once

#include "kernels/cpu/simd/matmul.h"

namespace longskim::cpu {
namespace {

constexpr int kTokensForARow = 6;     // a piece of their inputs fills the first-level cache
constexpr int64_t kRowsInABand = 16;  // they share those inputs before the next tokens come

// Turns four vectors of two blocks each into four with a quarter of every block.
LONGSKIM_INLINE void give_each_block_a_lane(Bytes (&vectors)[4]) {
  const auto at = [&](int i) { return __m256i(vectors[i]); };
  const __m256i low[] = {_mm256_unpacklo_epi32(at(0), at(1)), _mm256_unpacklo_epi32(at(2), at(3))};
  const __m256i high[] = {_mm256_unpackhi_epi32(at(0), at(1)), _mm256_unpackhi_epi32(at(2), at(3))};
  vectors[0] = Bytes(_mm256_unpacklo_epi64(low[0], low[1]));
  vectors[1] = Bytes(_mm256_unpackhi_epi64(low[0], low[1]));
  vectors[2] = Bytes(_mm256_unpacklo_epi64(high[0], high[1]));
  vectors[3] = Bytes(_mm256_unpackhi_epi64(high[0], high[1]));
}
constexpr U32 kBlockOfLane = {0, 2, 4, 6, 1, 3, 5, 7};  // after that

// Four steps of Fp4Dot, with the same rounding of inputs.
struct BlockLaneDot {
  static constexpr int64_t kStep = 4 * Fp4Dot::kStep;
  static constexpr int kTokens = 1;

  struct Weights {
    Bytes even[4], odd[4];
    F32 scale;
  };
  struct Input {
    Bytes even[4], odd[4];
    __m256i unbias;  // 16 bits each
    F32 scale;
  };

  static LONGSKIM_INLINE Input pack(const float* x) {
    Input input{};
    Bytes scales[4];
    for (int i = 0; i < 4; ++i) {
      const Fp4Dot::Input part = Fp4Dot::pack(x + i * Fp4Dot::kStep);
      input.even[i] = part.even;
      input.odd[i] = part.odd;
      scales[i] = Bytes(part.scale);
    }
    give_each_block_a_lane(input.even);
    give_each_block_a_lane(input.odd);
    give_each_block_a_lane(scales);
    input.scale = F32(scales[0]);
    for (int i = 0; i < 4; ++i) {
      input.unbias = _mm256_sub_epi16(input.unbias, pair_sums(Bytes{} + kFp4Bias, input.even[i]));
      input.unbias = _mm256_sub_epi16(input.unbias, pair_sums(Bytes{} + kFp4Bias, input.odd[i]));
    }
    return input;
  }

  // The 16-bit sums may wrap on the way, but they end within range.
  static LONGSKIM_INLINE F32 add(F32 sum, const Weights& w, const Input& x) {
    static_assert(kFp4Block / 2 * kFp4Bias * 127 < 1 << 15);
    __m256i words = x.unbias;
    LONGSKIM_UNROLL
    for (int i = 0; i < 4; ++i) {
      words = add_pair_sums(words, w.even[i], x.even[i]);
      words = add_pair_sums(words, w.odd[i], x.odd[i]);
    }
    const auto whole = I32(_mm256_madd_epi16(words, _mm256_set1_epi16(1)));
    return fma(to_float(whole), w.scale * x.scale, sum);
  }
};

template <>
constexpr int64_t kLongestPiece<BlockLaneDot> = 4096;

// A step's scales, each in its block's lane. A shuffle clears the bytes whose index is 0x80.
LONGSKIM_INLINE F32 scales_by_lane(Fp4Codes /*codes*/, const uint8_t* stored) {
  const U32 to_top_byte = kBlockOfLane << 24 | 0x808080U;
  const __m256i eight = _mm256_set1_epi64x(load<int64_t>(stored));
  return F32(U32(_mm256_shuffle_epi8(eight, __m256i(to_top_byte))) >> 1);
}

LONGSKIM_INLINE F32 scales_by_lane(Int4Codes /*codes*/, const uint8_t* stored) {
  const U32 to_top_half = kBlockOfLane * 0x02020000U + 0x01008080U;
  const __m256i eight = _mm256_broadcastsi128_si256(load_half(stored));
  return 2 * F32(_mm256_shuffle_epi8(eight, __m256i(to_top_half)));
}

template <class Codes>
struct BlockLaneRow : NibbleRow<Codes> {
  static constexpr int64_t kMostStreamed = BlockLaneDot::kTokens;
  static constexpr int64_t kStepBytes = BlockLaneDot::kStep / 2;

  LONGSKIM_INLINE BlockLaneDot::Weights read(BlockLaneDot /*dot*/, int64_t step) const {
    Bytes pairs[4];
    LONGSKIM_UNROLL
    for (int i = 0; i < 4; ++i)
      pairs[i] = load<Bytes>(this->values + step * kStepBytes + i * kBytes);
    give_each_block_a_lane(pairs);
    BlockLaneDot::Weights w;
    LONGSKIM_UNROLL
    for (int i = 0; i < 4; ++i) {
      w.even[i] = look_up(Codes::kTable, pairs[i] & 15);
      w.odd[i] = look_up(Codes::kTable, Bytes(U32(pairs[i]) >> 4) & 15);
    }
    w.scale = scales_by_lane(Codes{}, this->scales + this->scale_bytes(step * BlockLaneDot::kStep));
    return w;
  }

  // The step that starts `col` columns on, which may lie in a later row.
  LONGSKIM_INLINE void prefetch(int64_t col) const {
    const uint8_t* codes = this->values + uint64_t(col) / 2;
    __builtin_prefetch(codes, 0, 2);
    __builtin_prefetch(codes + kCacheLine, 0, 2);
    __builtin_prefetch(this->scales + this->scale_bytes(col));
  }
};

// One piece of a band's rows times kTokens tokens. The registers hold one row's step at a time.
template <class Row, int kTokens>
void multiply_by_row(const Product& band, int64_t col, int64_t depth, int64_t token) {
  const StoredMatrix matrix = *band.weight;
  const int64_t steps = depth / BlockLaneDot::kStep;
  const auto* x = reinterpret_cast<const BlockLaneDot::Input*>(band.input) +
                  band.tokens * (col / BlockLaneDot::kStep) + token * steps;
  for (int64_t first = 0; first < band.rows; first += kTileRows) {
    F32 tile[kTokens][kTileRows];
    for (int r = 0; r < kTileRows; ++r) {
      Row row;
      row.point(matrix, band.first_row + smaller(first + r, band.rows - 1), col, depth);
      F32 sums[kTokens] = {};
      for (int64_t step = 0; step < steps; ++step) {
        row.prefetch(matrix.cols + step * BlockLaneDot::kStep);
        const BlockLaneDot::Weights w = row.read(BlockLaneDot{}, step);
        LONGSKIM_UNROLL
        for (int t = 0; t < kTokens; ++t) {
          sums[t] = BlockLaneDot::add(sums[t], w, x[t * steps + step]);
        }
      }
      LONGSKIM_UNROLL
      for (int t = 0; t < kTokens; ++t) tile[t][r] = sums[t];
    }
    for (int t = 0; t < kTokens; ++t) {
      add_to_output(band, token + t, first, col == 0,
                    sum_each(tile[t][0], tile[t][1], tile[t][2], tile[t][3]));
    }
  }
}

template <class Codes>
void multiply_nibbles(const Product& product, uint8_t* panel) {
  using Row = BlockLaneRow<Codes>;
  const int64_t cols = product.weight->cols;
  if (cols % BlockLaneDot::kStep != 0) return multiply<Fp4Dot, NibbleRow<Codes>>(product, panel);
  if (product.tokens <= Row::kMostStreamed) return multiply_streaming<BlockLaneDot, Row>(product);
  const int64_t group = steps_over(product.tokens, steps_over(product.tokens, kTokensForARow));
  for (int64_t row = 0; row < product.rows; row += kRowsInABand) {
    const Product band = rows_of(product, row, smaller(kRowsInABand, product.rows - row));
    Pieces<BlockLaneDot>(cols).for_each([&](int64_t col, int64_t depth) {
      for (int64_t token = 0; token < product.tokens; token += group) {
        with_count<kTokensForARow>(smaller(group, product.tokens - token), [&]<int kTokens>() {
          multiply_by_row<Row, kTokens>(band, col, depth, token);
        });
      }
    });
  }
}

inline void pack_for_nibbles(const float* x, int64_t cols, int64_t token, int64_t tokens,
                             uint8_t* input) {
  if (cols % BlockLaneDot::kStep != 0) return pack<Fp4Dot>(x, cols, token, tokens, input);
  pack<BlockLaneDot>(x, cols, token, tokens, input);
}

consteval KernelTable with_a_lane_for_each_block(KernelTable table) {
  table.fp4.narrow = {pack_for_nibbles, multiply_nibbles<Fp4Codes>};
  table.int4.narrow = {pack_for_nibbles, multiply_nibbles<Int4Codes>};
  return table;
}

}  // namespace
}  // namespace longskim::cpu
