// Weights times many tokens, with AVX2 and NEON. Four rows are unpacked into a panel, once for a
// block of tokens.
#pragma once

#include "kernels/cpu/simd/product.h"
#include "kernels/cpu/simd/weight_prefetch.h"

namespace longskim::cpu {
namespace {

// Fills the panel as fill_panel does. Unpacking leaves the multipliers idle, so in float32 it also
// multiplies a few tokens from `token` on. Returns how many.
template <class Dot, class Row>
LONGSKIM_INLINE int64_t fill_panel_and_multiply(const Product& product, int64_t row, int64_t col,
                                                int64_t depth, int64_t token, int64_t end_token,
                                                typename Dot::Weights* panel) {
  if constexpr (std::is_same_v<Dot, Float32Dot>) {
    using RunDot = typename Streaming<Dot, Row>::Type;
    constexpr int kTokens = 2;  // which leaves registers for unpacking
    if (depth % RunDot::kStep == 0 && token + kTokens <= end_token) {
      Row rows[kTileRows];
      LONGSKIM_UNROLL
      for (int r = 0; r < kTileRows; ++r) {
        rows[r].point(*product.weight, product.first_row + smaller(row + r, product.rows - 1), col,
                      depth);
      }
      const int64_t pitch = packed_bytes<Dot>(depth);
      DotTile<RunDot, kTokens> tile{
          product.input + product.tokens * packed_bytes<Dot>(col) + token * pitch, pitch};
      for (int64_t run = 0; run < depth / RunDot::kStep; ++run) {
        tile.add(
            run, [&](int r) __attribute__((always_inline)) {
              constexpr int kVectors = RunDot::kStep / kLanes;
              const typename RunDot::Weights weights = rows[r].read(RunDot{}, run);
              LONGSKIM_UNROLL
              for (int i = 0; i < kVectors; ++i) {
                panel[(run * kVectors + i) * kTileRows + r] =
                    reinterpret_cast<const F32*>(&weights)[i];
              }
              return weights;
            });
      }
      tile.finish(
          [&](int t, Four sums) { add_to_output(product, token + t, row, col == 0, sums); });
      return kTokens;
    }
  }
  fill_panel<Dot, Row>(product, row, col, depth, panel);
  return 0;
}

// One piece of four rows, unpacked into the panel, times a block of tokens.
template <class Dot, class Row>
void multiply_panel(const Product& shared, int64_t row, int64_t col, int64_t depth,
                    int64_t first_token, int64_t end_token, typename Dot::Weights* panel) {
  const Product product = shared;  // a copy that the stores cannot alias
  first_token +=
      fill_panel_and_multiply<Dot, Row>(product, row, col, depth, first_token, end_token, panel);
  if (first_token == end_token) return;
  PieceAhead next = PieceAhead::of<Row>(rows_of(product, row + kTileRows, kTileRows), col, depth,
                                        steps_over(end_token - first_token, Dot::kTokens));
  for (int64_t token = first_token; token < end_token; token += Dot::kTokens) {
    next.take_turn();
    with_count<Dot::kTokens>(
        end_token - token, [&]<int kTokens>() __attribute__((always_inline)) {
          multiply_tile<Dot, kTokens>(product, row, col, depth, panel, token,
                                      [](int64_t /*step*/) {});
        });
  }
}

template <class Dot, class Row>
void multiply_in_panels(const Product& product, uint8_t* scratch) {
  const Pieces<Dot> pieces(product.weight->cols);
  for_each_block_of_tokens<Dot>(product.tokens, pieces.depth, [&](int64_t first, int64_t end) {
    pieces.for_each([&](int64_t col, int64_t depth) {
      for (int64_t row = 0; row < product.rows; row += kTileRows) {
        multiply_panel<Dot, Row>(product, row, col, depth, first, end,
                                 reinterpret_cast<typename Dot::Weights*>(scratch));
      }
    });
  });
}

}  // namespace
}  // namespace longskim::cpu
