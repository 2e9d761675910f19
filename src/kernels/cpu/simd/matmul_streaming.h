// Weights times a few tokens, unpacked in registers as they arrive from memory.
#pragma once

#include "kernels/cpu/simd/product.h"
#include "kernels/cpu/simd/weight_prefetch.h"

namespace longskim::cpu {
namespace {

// Where a line of weights takes little work, four streams from four quarters of the rows come
// fastest. With more work, or in short bands, memory would idle. So those rows are taken in order,
// and asked for far ahead.
template <class Row>
constexpr bool streams_in_order(int64_t tokens) {
  return Row::kBits == 8 || tokens > 1;
}

// One piece of four rows, unpacked in registers, times a tile of tokens. In order, it takes a turn
// of `ahead` for each line that it reads.
template <class Dot, class Row, int kTokens>
LONGSKIM_INLINE void stream_tile(const Row (&rows)[kTileRows], int64_t depth, const uint8_t* input,
                                 WeightsAhead& ahead, bool is_first_piece, Four* totals) {
  constexpr int64_t kStepBytes = Dot::kStep * Row::kBits / 8;
  constexpr int64_t kStepsPerLine = steps_over(kCacheLine, kStepBytes);
  DotTile<Dot, kTokens> tile{input, packed_bytes<Dot>(depth)};
  const auto add = [&](int64_t step) __attribute__((always_inline)) {
    tile.add(step, [&](int r) { return rows[r].read(Dot{}, step); });
  };
  const int64_t steps = steps_over(depth, Dot::kStep);
  int64_t step = 0;
  for (; step + kStepsPerLine <= steps; step += kStepsPerLine) {
    LONGSKIM_UNROLL
    for (const Row& row : rows) {
      LONGSKIM_UNROLL
      for (int64_t line = 0; line < kStepBytes; line += kCacheLine) {
        if constexpr (streams_in_order<Row>(kTokens)) {
          ahead.take_turn();
        } else {
          ahead.prefetch.further_on_from(row.values + step * kStepBytes + line);
        }
      }
    }
    LONGSKIM_UNROLL
    for (int i = 0; i < kStepsPerLine; ++i) add(step + i);
  }
  for (; step < steps; ++step) add(step);
  tile.finish([&](int t, Four sums) { totals[t] = is_first_piece ? sums : totals[t] + sums; });
}

// Few tokens: memory is the limit.
template <class Dot, class Row>
void multiply_streaming(const Product& product) {
  const StoredMatrix matrix = *product.weight;
  const int64_t tokens = product.tokens;
  const Pieces<Dot> pieces(matrix.cols);
  const int64_t quarter = steps_over(product.rows, kTileRows);
  const bool in_order = streams_in_order<Row>(tokens);
  WeightsAhead ahead{.pace = steps_over(kCacheLine, steps_over(tokens, Dot::kTokens))};
  Four totals[Streaming<Dot, Row>::kMostTokens] = {};
  for (int64_t offset = 0; offset < quarter; ++offset) {
    const auto row_number = [&](int r) {
      return smaller(in_order ? offset * kTileRows + r : r * quarter + offset, product.rows - 1);
    };
    pieces.for_each([&](int64_t col, int64_t depth) __attribute__((always_inline)) {
      Row rows[kTileRows];
      LONGSKIM_UNROLL
      for (int r = 0; r < kTileRows; ++r) {
        rows[r].point(matrix, product.first_row + row_number(r), col, depth);
      }
      ahead.start_piece<Row>(matrix, product.first_row + row_number(0), col);
      const uint8_t* input = product.input + tokens * packed_bytes<Dot>(col);
      for (int64_t token = 0; token < tokens; token += Dot::kTokens) {
        with_count<Dot::kTokens>(
            tokens - token, [&]<int kTokens>() __attribute__((always_inline)) {
              const uint8_t* first = input + token * packed_bytes<Dot>(depth);
              stream_tile<Dot, Row, kTokens>(rows, depth, first, ahead, col == 0, totals + token);
            });
      }
    });
    for (int64_t t = 0; t < tokens; ++t) {
      LONGSKIM_UNROLL
      for (int r = 0; r < kTileRows; ++r) output_row(product, t)[row_number(r)] = totals[t][r];
    }
  }
}

}  // namespace
}  // namespace longskim::cpu
