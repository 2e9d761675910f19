// Weights times hundreds of tokens, with AVX-512. A tile of tokens stays in the first-level cache,
// while a block of unpacked rows streams by from the second. So weights are unpacked only once, and
// a token's outputs are written in whole lines.
#pragma once

#include "kernels/cpu/simd/product.h"
#include "kernels/cpu/simd/weight_prefetch.h"

namespace longskim::cpu {
namespace {

constexpr int64_t kRowsToALine = kCacheLine / 4;  // of outputs

// One piece of all the band's rows, which `block` holds as panels, times every token. It takes a
// turn of `next` for each panel and tile of tokens.
template <class Dot>
void multiply_block(const Product& shared, int64_t col, int64_t depth,
                    const typename Dot::Weights* block, PieceAhead next) {
  const Product band = shared;  // a copy that the stores cannot alias
  const int64_t steps = steps_over(depth, Dot::kStep);
  const int64_t pitch = packed_bytes<Dot>(depth);
  const uint8_t* input = band.input + band.tokens * packed_bytes<Dot>(col);
  const int64_t pace =
      steps_over(Dot::kTokens * sizeof(typename Dot::Input), steps_over(band.rows, kTileRows));
  for (int64_t token = 0; token < band.tokens; token += Dot::kTokens) {
    const int64_t next_token = token + Dot::kTokens;
    const uint8_t* next_input = input + next_token * pitch;
    const auto ask_for_inputs = [&](int64_t /*step*/) __attribute__((always_inline)) {
      __builtin_prefetch(next_input, 0, kSecondLevel);
      next_input += pace;
    };
    with_count<Dot::kTokens>(
        band.tokens - token, [&]<int kTokens>() __attribute__((always_inline)) {
          for (int64_t row = 0; row < band.rows; row += kTileRows) {
            next.take_turn();
            if (row % kRowsToALine == 0) {
              for (int64_t t = next_token; t < smaller(next_token + kTokens, band.tokens); ++t) {
                __builtin_prefetch(output_row(band, t) + row, 0, kSecondLevel);
              }
            }
            multiply_tile<Dot, kTokens>(band, row, col, depth, block + row * steps, token,
                                        ask_for_inputs);
          }
        });
  }
}

template <class Dot, class Row>
void multiply_in_blocks(const Product& product, uint8_t* scratch) {
  auto* block = reinterpret_cast<typename Dot::Weights*>(scratch);
  static_assert(kRowsToALine * kLongestPiece<Dot> / Dot::kStep * sizeof *block <= kUnpackedBytes);
  const int64_t cols = product.weight->cols;
  const Pieces<Dot> pieces(cols);
  const int64_t line_bytes = kRowsToALine * steps_over(pieces.depth, Dot::kStep) * sizeof *block;
  const int64_t lines = steps_over(product.rows, kRowsToALine);
  const int64_t height =
      steps_over(lines, steps_over(lines, kUnpackedBytes / line_bytes)) * kRowsToALine;
  for (int64_t first = 0; first < product.rows; first += height) {
    const Product band = rows_of(product, first, smaller(height, product.rows - first));
    const int64_t turns = steps_over(band.rows, kTileRows) * steps_over(band.tokens, Dot::kTokens);
    pieces.for_each([&](int64_t col, int64_t depth) {
      for (int64_t row = 0; row < band.rows; row += kTileRows) {
        fill_panel<Dot, Row>(band, row, col, depth, block + row * steps_over(depth, Dot::kStep));
      }
      const int64_t next_col = (col + depth) % cols;
      const Product next_band = rows_of(band, next_col == 0 ? band.rows : 0, band.rows);
      multiply_block<Dot>(band, col, depth, block,
                          PieceAhead::of<Row>(next_band, next_col, pieces.depth, turns));
    });
  }
}

}  // namespace
}  // namespace longskim::cpu
