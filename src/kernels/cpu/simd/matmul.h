// Weights times tokens, by the loop that suits their number. One token and a thousand get the same
// bits.
#pragma once

#include "kernels/cpu/simd/matmul_blocks.h"
#include "kernels/cpu/simd/matmul_in_order.h"
#include "kernels/cpu/simd/matmul_panels.h"
#include "kernels/cpu/simd/matmul_streaming.h"

namespace longskim::cpu {
namespace {

template <class Dot, class Row>
void multiply(const Product& whole, uint8_t* panel) {
  using StreamingDot = typename Streaming<Dot, Row>::Type;
  Product product = whole;
  const int64_t cols = product.weight->cols;
  const bool inputs_fit = product.tokens * packed_bytes<Dot>(cols) <= kInputBlockBytes;
  if (product.tokens <= (inputs_fit ? Streaming<Dot, Row>::kMostTokens : Row::kMostStreamed)) {
    if (cols % StreamingDot::kStep == 0) return multiply_streaming<StreamingDot, Row>(product);
    // A last, short step of whole numbers may run on into the next row, as its inputs are zero
    // there. That leaves the last row.
    if (std::is_same_v<Dot, Int8Dot> && cols > Dot::kStep) {
      multiply_streaming<StreamingDot, Row>(rows_of(whole, 0, whole.rows - 1));
      product = rows_of(whole, whole.rows - 1, 1);
    }
  }
  if constexpr (kBytes == kCacheLine) {  // these have been tuned on a Zen 5 alone
    const int64_t most_in_order = cols > 1024 ? 36 : 64;
    if (inputs_fit && product.tokens > Dot::kTokens && product.tokens <= most_in_order) {
      return multiply_in_order<Dot, Row>(product, 0, product.tokens, panel);
    }
    multiply_in_blocks<Dot, Row>(product, panel);
  } else {
    multiply_in_panels<Dot, Row>(product, panel);
  }
}

// Calls use(col, the weights from there on) for each vector of a row.
template <class Row, class Use>
LONGSKIM_INLINE void for_each_widened(const StoredMatrix& weight, int64_t row, const Use& use) {
  Pieces<Float32Dot>(weight.cols)
      .for_each([&](int64_t col, int64_t depth) __attribute__((always_inline)) {
        unpack<Float32Dot, Row>(weight, row, col, depth,
                                [&](int64_t step, F32 w) { use(col + step * kLanes, w); });
      });
}

template <class Row>
void widen_row(const StoredMatrix& weight, int64_t row, float* out) {
  for_each_widened<Row>(weight, row, [&](int64_t col, F32 w) { store(out + col, w); });
}

template <class Row>
void sum_rows(const StoredMatrix& shared, int64_t first_row, int64_t rows, const float* x,
              float* out) {
  const StoredMatrix weight = shared;  // a copy that the stores cannot alias
  WeightsAhead ahead{.pace = kLanes * Row::kBits / 8};
  ahead.start_piece<Row>(weight, first_row, 0);
  for (int64_t col = 0; col < weight.cols; col += kLanes) store(out + col, F32{});
  for (int64_t j = 0; j < rows; ++j) {
    const F32 factor = splat(x[j]);
    for_each_widened<Row>(weight, first_row + j, [&](int64_t col, F32 w) {
      ahead.take_turn();
      store(out + col, fma(factor, w, load(out + col)));
    });
  }
}

template <class Row, class NarrowDot>
constexpr MatmulKernels matmul_kernels() {
  return {{pack<Float32Dot>, multiply<Float32Dot, Row>},
          {pack<NarrowDot>, multiply<NarrowDot, Row>},
          widen_row<Row>,
          sum_rows<Row>};
}

}  // namespace
}  // namespace longskim::cpu
