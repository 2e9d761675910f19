// Weights times a few tokens, unpacked in registers as they arrive from memory.
#pragma once

#include "kernels/cpu/simd/product.h"
#include "kernels/cpu/simd/weight_prefetch.h"

namespace longskim::cpu {
namespace {

template <class Row>
constexpr bool kIsFp8 = Row::kBits == 8 && !std::is_same_v<Row, Int8Row>;

// Where a line of weights takes little work, four streams from four quarters of the rows come
// fastest. With more work, memory would idle, so the rows are taken in order and asked for far
// ahead. So are FP8's short bands with AVX-512. The best boundary differs between processors.
template <class Row>
constexpr int kMostTokensInFourStreams = kBytes < kCacheLine ? 2 : (kIsFp8<Row> ? 0 : 1);

// One piece of four rows, unpacked in registers, times a tile of tokens. In order, it takes a turn
// of `ahead` for each line that it reads.
template <class Dot, class Row, int kTokens, bool kInOrder>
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
        if constexpr (kInOrder) {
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

// Four streams take exactly one tile of tokens, which leaves little to work out for each piece.
template <class Dot, class Row, bool kInOrder, int kTile = Dot::kTokens>
void stream_rows(const Product& product) {
  const StoredMatrix matrix = *product.weight;
  const int64_t tokens = kInOrder ? product.tokens : kTile;
  const Pieces<Dot> pieces(matrix.cols);
  const int64_t quarter = steps_over(product.rows, kTileRows);
  WeightsAhead ahead{.pace = steps_over(kCacheLine, steps_over(tokens, kTile)),
                     .lead = tokens == 1 && is_zen_5_or_later() ? kShortLeadBytes : kLeadBytes};
  Four totals[Streaming<Dot, Row>::kMostTokens] = {};
  for (int64_t offset = 0; offset < quarter; ++offset) {
    const auto row_number = [&](int r) {
      return smaller(kInOrder ? offset * kTileRows + r : r * quarter + offset, product.rows - 1);
    };
    pieces.for_each([&](int64_t col, int64_t depth) __attribute__((always_inline)) {
      Row rows[kTileRows];
      LONGSKIM_UNROLL
      for (int r = 0; r < kTileRows; ++r) {
        rows[r].point(matrix, product.first_row + row_number(r), col, depth);
      }
      ahead.start_piece<Row>(matrix, product.first_row + row_number(0), col);
      const uint8_t* input = product.input + tokens * packed_bytes<Dot>(col);
      for (int64_t token = 0; token < tokens; token += kTile) {
        with_count<kTile>(
            tokens - token, [&]<int kTokens>() __attribute__((always_inline)) {
              const uint8_t* first = input + token * packed_bytes<Dot>(depth);
              stream_tile<Dot, Row, kTokens, kInOrder>(rows, depth, first, ahead, col == 0,
                                                       totals + token);
            });
      }
    });
    for (int64_t t = 0; t < tokens; ++t) {
      LONGSKIM_UNROLL
      for (int r = 0; r < kTileRows; ++r) output_row(product, t)[row_number(r)] = totals[t][r];
    }
  }
}

// Few tokens: memory is the limit.
template <class Dot, class Row>
void multiply_streaming(const Product& product) {
  constexpr int kMost = smaller(Dot::kTokens, kMostTokensInFourStreams<Row>);
  if constexpr (kMost > 0) {
    if (product.tokens <= kMost) {
      return with_count<kMost>(product.tokens, [&]<int kTokens>() {
        stream_rows<Dot, Row, /*kInOrder=*/false, kTokens>(product);
      });
    }
  }
  stream_rows<Dot, Row, /*kInOrder=*/true>(product);
}

}  // namespace
}  // namespace longskim::cpu
