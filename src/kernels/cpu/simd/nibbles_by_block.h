// 4-bit weights times tokens on x86, with a lane for each block.
#pragma once

#include "kernels/cpu/simd/block_lanes.h"
#include "kernels/cpu/simd/matmul.h"

namespace longskim::cpu {
namespace {

constexpr int kTokensForARow = 6;     // a piece of their inputs fills the first-level cache
constexpr int64_t kRowsInABand = 16;  // they share those inputs before the next tokens come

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
    if (product.tokens > kTokensForARow) {
      return for_each_block_of_tokens<BlockLanePanelDot>(
          product.tokens, cols, [&](int64_t first, int64_t end) {
            multiply_in_order<BlockLanePanelDot, Row>(product, first, end, panel);
          });
    }
  }
  const int64_t group = steps_over(product.tokens, steps_over(product.tokens, kTokensForARow));
  // One token's inputs stay cached anyway, so its weights need not be asked for so far ahead.
  const int64_t height = product.tokens == 1 ? kTileRows : kRowsInABand;
  const int64_t lead_cols = product.tokens == 1 ? 2 * kShortLeadBytes : 0;  // two to a byte
  for (int64_t row = 0; row < product.rows; row += height) {
    const Product band = rows_of(product, row, smaller(height, product.rows - row));
    NextBand<Row> next{.cols_a_step = BlockLaneDot::kStep / steps_over(product.tokens, group)};
    next.start.point(*product.weight, band.first_row + band.rows, lead_cols, cols);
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
