// Asking memory for weights before they are multiplied: how far ahead, and into which cache.
#pragma once

#include "kernels/cpu/simd/product.h"

namespace longskim::cpu {
namespace {

// Of AMD's processors, the Zen 5 is the first with this instruction.
LONGSKIM_INLINE bool is_zen_5_or_later() {
#ifdef __AVX512F__
  return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512vp2intersect");
#else
  return false;
#endif
}

// With AVX-512, a Zen 5 streams weights a tenth faster through its first-level cache, and a Zen 4 a
// tenth faster through its second.
struct WeightPrefetch {
  bool into_first_level = is_zen_5_or_later();

  LONGSKIM_INLINE void line_at(const uint8_t* address) const {
    if (into_first_level) return __builtin_prefetch(address, 0, kFirstLevel);
    __builtin_prefetch(address, 0, kSecondLevel);
  }

  // For each of four streams.
  LONGSKIM_INLINE void further_on_from(const uint8_t* address) const {
    if constexpr (kBytes < kCacheLine) return __builtin_prefetch(address + 384, 0, kFirstLevel);
    line_at(address + (into_first_level ? 1536 : 1024));
  }
};

// Asks for the first lines of a product's four streams, a line a turn, while other work goes on.
template <class Row>
class StreamStarts {
 public:
  explicit StreamStarts(const Product& product)
      : first_(product.weight->values + product.first_row * row_bytes(product)),
        pitch_(steps_over(product.rows, kTileRows) * row_bytes(product)) {}

  LONGSKIM_INLINE void take_turn() {
    if (turn_ == kTileRows * kLines) return;
    __builtin_prefetch(first_ + turn_ % kTileRows * pitch_ + turn_ / kTileRows * kCacheLine, 0,
                       kSecondLevel);
    ++turn_;
  }

 private:
  static constexpr uint64_t kLines = 8;

  static int64_t row_bytes(const Product& product) { return product.weight->cols * Row::kBits / 8; }

  const uint8_t* first_;
  int64_t pitch_;
  uint64_t turn_ = 0;
};

// For one token a Zen 5 does best with the shorter lead, which crowds its first-level cache less.
constexpr int64_t kLeadBytes = 8 << 10, kShortLeadBytes = 3 << 10;

// For rows that are read in order. They are asked for as they lie, `pace` bytes a turn, a tile of
// rows and `lead` bytes before their use.
struct WeightsAhead {
  int64_t pace;
  int64_t lead = kLeadBytes;
  const uint8_t* next = nullptr;
  WeightPrefetch prefetch;

  template <class Row>
  LONGSKIM_INLINE void start_piece(const StoredMatrix& matrix, int64_t row, int64_t col) {
    const int64_t weights_before = (row + kTileRows) * matrix.cols + kTileRows * col;
    next = matrix.values + weights_before * Row::kBits / 8 + lead;
  }

  LONGSKIM_INLINE void take_turn() {
    prefetch.line_at(next);
    next += pace;
  }
};

// Asks for a piece of each of a product's rows, one row after another, evenly over so many turns.
class PieceAhead {
 public:
  template <class Row>
  static PieceAhead of(const Product& product, int64_t col, int64_t depth, int64_t turns) {
    const int64_t row_bytes = product.weight->cols * Row::kBits / 8;
    return {product.weight->values + product.first_row * row_bytes + col * Row::kBits / 8,
            row_bytes, product.rows, depth * Row::kBits / 8, turns};
  }

  LONGSKIM_INLINE void take_turn() {
    for (int64_t i = smaller(lines_a_turn_, left_); i > 0; --i, --left_) {
      __builtin_prefetch(piece_ + line_ * kCacheLine, 0, kSecondLevel);
      if (++line_ == lines_) line_ = 0, piece_ += row_bytes_;
    }
  }

 private:
  PieceAhead(const uint8_t* piece, int64_t row_bytes, int64_t rows, int64_t bytes, int64_t turns)
      : row_bytes_(row_bytes),
        lines_(steps_over(bytes, kCacheLine) + 1),  // a piece may start mid-line
        lines_a_turn_(steps_over(rows * lines_, turns)),
        piece_(piece),
        left_(rows * lines_) {}

  const int64_t row_bytes_, lines_, lines_a_turn_;
  const uint8_t* piece_;
  int64_t left_, line_ = 0;
};

// Only 4-bit weights have so many scales that waiting for them shows.
template <class Row>
LONGSKIM_INLINE void prefetch_scales(const StoredMatrix& matrix, int64_t row, int64_t count) {
  if constexpr (Row::kBits == 4) {
    const int64_t row_bytes = Row::scale_bytes(matrix.cols);
    for (int64_t byte = 0; byte < count * row_bytes; byte += kCacheLine) {
      __builtin_prefetch(matrix.scales + row * row_bytes + byte);
    }
  }
}

}  // namespace
}  // namespace longskim::cpu
