// 4-bit weights on x86, where the general kernel spends half its instructions on widening and
// scaling sums. This one gives each block a lane, so that a whole block is added up first. It takes
// rows that are a multiple of kRowUnit long, as every released model's are.
#pragma once

#include "kernels/cpu/simd/matmul.h"

#ifdef __AVX512F__
#include "kernels/cpu/simd/block_lanes_avx512.h"
#else
#include "kernels/cpu/simd/block_lanes_avx2.h"
#endif

namespace longskim::cpu {
namespace {

constexpr int64_t kRowUnit = 256;
constexpr int kTokensForARow = 6;     // a piece of their inputs fills the first-level cache
constexpr int64_t kRowsInABand = 16;  // they share those inputs before the next tokens come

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

// Asks for the next band's bytes in order, at an even pace over all the steps of this one.
template <class Row>
struct NextBand {
  Row start;
  int64_t cols_a_step;
  uint64_t col = 0;
  WeightPrefetch prefetch;

  LONGSKIM_INLINE void prefetch_a_step() {
    LONGSKIM_UNROLL
    for (int64_t byte = 0; byte < Row::kStepBytes; byte += kCacheLine) {
      prefetch.line_at(start.values + col / 2 + byte);
    }
    __builtin_prefetch(start.scales + Row::scale_bytes(col));
    col += cols_a_step;
  }
};

// One piece of a band's rows times kTokens tokens. The registers hold a step of kRowsAtOnce rows.
template <class Row, int kTokens>
void multiply_by_row(const Product& band, int64_t col, int64_t depth, int64_t token,
                     NextBand<Row>& shared_next) {
  const StoredMatrix matrix = *band.weight;
  NextBand<Row> next = shared_next;  // a copy stays in registers
  const int64_t steps = steps_over(depth, BlockLaneDot::kStep);
  const auto* x = reinterpret_cast<const BlockLaneDot::Input*>(band.input) +
                  band.tokens * (col / BlockLaneDot::kStep) + token * steps;
  for (int64_t first = 0; first < band.rows; first += kTileRows) {
    F32 tile[kTokens][kTileRows];
    for (int done = 0; done < kTileRows; done += kRowsAtOnce) {
      Row rows[kRowsAtOnce];
      LONGSKIM_UNROLL
      for (int r = 0; r < kRowsAtOnce; ++r) {
        rows[r].point(matrix, band.first_row + smaller(first + done + r, band.rows - 1), col,
                      depth);
      }
      F32 sums[kTokens][kRowsAtOnce] = {};
      for (int64_t step = 0; step < steps; ++step) {
        BlockLaneDot::Weights w[kRowsAtOnce];
        LONGSKIM_UNROLL
        for (int r = 0; r < kRowsAtOnce; ++r) {
          next.prefetch_a_step();
          w[r] = rows[r].read(BlockLaneDot{}, step);
        }
        LONGSKIM_UNROLL
        for (int t = 0; t < kTokens; ++t) {
          BlockLaneDot::add_rows<kRowsAtOnce>(sums[t], w, x[t * steps + step]);
        }
      }
      LONGSKIM_UNROLL
      for (int t = 0; t < kTokens; ++t) {
        LONGSKIM_UNROLL
        for (int r = 0; r < kRowsAtOnce; ++r) tile[t][done + r] = sums[t][r];
      }
    }
    for (int t = 0; t < kTokens; ++t) {
      add_to_output(band, token + t, first, col == 0,
                    sum_each(tile[t][0], tile[t][1], tile[t][2], tile[t][3]));
    }
  }
  shared_next.col = next.col;
}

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
          whole[t][r] = add_products(i == 0 ? x(t).unbias : whole[t][r], codes, inputs[t]);
          asm volatile("" : "+v"(whole[t][r]));  // or GCC would finish one sum before the next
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

template <class Row>
void multiply_by_panel(const Product& product, uint8_t* panel) {
  constexpr int kTile = BlockLanePanelDot::kTokens;
  const int64_t blocks = steps_over(
      product.tokens * packed_bytes<BlockLaneDot>(product.weight->cols), kInputBlockBytes);
  const int64_t block = steps_over(product.tokens, blocks * kTile) * kTile;
  for (int64_t token = 0; token < product.tokens; token += block) {
    multiply_in_order<BlockLanePanelDot, Row>(product, token,
                                              smaller(token + block, product.tokens), panel);
  }
}

template <class Codes>
void multiply_nibbles(const Product& product, uint8_t* panel) {
  using Row = BlockLaneRow<Codes>;
  const int64_t cols = product.weight->cols;
  if (cols % kRowUnit != 0) return multiply<Fp4Dot, NibbleRow<Codes>>(product, panel);
  // A Zen 5 reads bands, whose scales are asked for too, faster than four streams.
  if (product.tokens <= Row::kMostStreamed && !is_zen_5_or_later()) {
    return multiply_streaming<BlockLaneDot, Row>(product);
  }
  if constexpr (kBytes == kCacheLine) {
    if (product.tokens > kTokensForARow) return multiply_by_panel<Row>(product, panel);
  }
  const int64_t group = steps_over(product.tokens, steps_over(product.tokens, kTokensForARow));
  for (int64_t row = 0; row < product.rows; row += kRowsInABand) {
    const Product band = rows_of(product, row, smaller(kRowsInABand, product.rows - row));
    NextBand<Row> next{.cols_a_step = BlockLaneDot::kStep / steps_over(product.tokens, group)};
    next.start.point(*product.weight, band.first_row + band.rows, 0, cols);
    Pieces<BlockLaneDot>(cols).for_each([&](int64_t col, int64_t depth) {
      for (int64_t token = 0; token < product.tokens; token += group) {
        with_count<kTokensForARow>(smaller(group, product.tokens - token), [&]<int kTokens>() {
          multiply_by_row<Row, kTokens>(band, col, depth, token, next);
        });
      }
    });
  }
}

inline void pack_for_nibbles(const float* x, int64_t cols, int64_t token, int64_t tokens,
                             uint8_t* input) {
  if (cols % kRowUnit != 0) return pack<Fp4Dot>(x, cols, token, tokens, input);
  pack<BlockLaneDot>(x, cols, token, tokens, input);
}

consteval KernelTable with_a_lane_for_each_block(KernelTable table) {
  table.fp4.narrow = {pack_for_nibbles, multiply_nibbles<Fp4Codes>};
  table.int4.narrow = {pack_for_nibbles, multiply_nibbles<Int4Codes>};
  return table;
}

}  // namespace
}  // namespace longskim::cpu
