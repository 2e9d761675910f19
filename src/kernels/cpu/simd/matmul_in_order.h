// Weights times some tokens, as an expert has in prefill, with AVX-512. Memory and arithmetic are
// both near their limits, and must overlap. So rows are read in order, the next are asked for
// evenly over all the steps, and the first tile of tokens is multiplied while the panel is being
// filled.
#pragma once

#include "kernels/cpu/simd/product.h"
#include "kernels/cpu/simd/weight_prefetch.h"

namespace longskim::cpu {
namespace {

// The tokens' whole inputs should fit the second-level cache.
template <class Dot, class Row>
void multiply_in_order(const Product& shared, int64_t first_token, int64_t end_token,
                       uint8_t* scratch) {
  constexpr int64_t kStepBytes = kTileRows * Dot::kStep * Row::kBits / 8;
  constexpr int kTurnsAStep = steps_over(kStepBytes, 2 * kCacheLine);
  const Product product = shared;  // copies that the stores cannot alias
  const StoredMatrix matrix = *product.weight;
  auto* panel = reinterpret_cast<typename Dot::Weights*>(scratch);
  const int64_t tiles = steps_over(end_token - first_token, Dot::kTokens);
  const Pieces<Dot> pieces(matrix.cols);
  WeightsAhead ahead{.pace = steps_over(kStepBytes, tiles * kTurnsAStep)};
  const auto ask_for_weights = [&](int64_t /*step*/) __attribute__((always_inline)) {
    LONGSKIM_UNROLL
    for (int turn = 0; turn < kTurnsAStep; ++turn) ahead.take_turn();
  };
  for (int64_t row = 0; row < product.rows; row += kTileRows) {
    prefetch_scales<Row>(matrix, product.first_row + row + 2 * kTileRows, kTileRows);
    pieces.for_each([&](int64_t col, int64_t depth) __attribute__((always_inline)) {
      ahead.start_piece<Row>(matrix, product.first_row + row, col);
      const int64_t steps = steps_over(depth, Dot::kStep);
      Row rows[kTileRows];
      uint8_t spare[kTileRows][Row::kSpareBytes];
      LONGSKIM_UNROLL
      for (int r = 0; r < kTileRows; ++r) {
        rows[r].point(matrix, product.first_row + smaller(row + r, product.rows - 1), col, depth);
        if (depth % Dot::kStep != 0) rows[r].pad(depth, spare[r]);
      }
      const auto fill = [&](int64_t step) __attribute__((always_inline)) {
        LONGSKIM_UNROLL
        for (int r = 0; r < kTileRows; ++r) panel[step * kTileRows + r] = rows[r].read(Dot{}, step);
      };
      int64_t token = first_token;
      if (token + Dot::kTokens <= end_token) {
        fill(0);
        multiply_tile<Dot, Dot::kTokens>(
            product, row, col, depth, panel,
            token, [&](int64_t step) __attribute__((always_inline)) {
              if (step + 1 < steps) fill(step + 1);
              ask_for_weights(step);
            });
        token += Dot::kTokens;
      } else {
        for (int64_t step = 0; step < steps; ++step) fill(step);
      }
      for (; token < end_token; token += Dot::kTokens) {
        with_count<Dot::kTokens>(
            end_token - token, [&]<int kTokens>() __attribute__((always_inline)) {
              multiply_tile<Dot, kTokens>(product, row, col, depth, panel, token, ask_for_weights);
            });
      }
    });
  }
}

}  // namespace
}  // namespace longskim::cpu
