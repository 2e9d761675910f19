// The parts of a product. A row is cut into pieces that depend on its length alone, each piece is
// one dot product, and the pieces' sums are added in order. So any tiling gives the same bits.
#pragma once

#include "kernels/cpu/simd/weight_rows.h"

namespace longskim::cpu {
namespace {

// Four rows of a piece, unpacked, stay in the first-level cache beside a tile's inputs.
template <class Dot>
constexpr int64_t kLongestPiece = 768;
#ifdef __AVX512BF16__
template <>
constexpr int64_t kLongestPiece<Bf16Dot> = kMaxDepth;
#endif

// Calls body(col, depth) for each of the nearly equal pieces of a row.
template <class Dot>
struct Pieces {
  static constexpr int64_t kUnit = steps_over(Dot::kStep, kPackedUnit) * kPackedUnit;

  int64_t cols;
  int64_t depth;

  explicit Pieces(int64_t row_length)
      : cols(row_length),
        depth(steps_over(cols, steps_over(cols, kLongestPiece<Dot>) * kUnit) * kUnit) {}

  template <class Body>
  LONGSKIM_INLINE void for_each(const Body& body) const {
    for (int64_t col = 0; col < cols; col += depth) body(col, smaller(depth, cols - col));
  }
};

// Packed inputs lie as [piece][token][step].
template <class Dot>
LONGSKIM_INLINE int64_t packed_bytes(int64_t depth) {
  return steps_over(depth, Dot::kStep) * int64_t{sizeof(typename Dot::Input)};
}

template <class Dot>
void pack(const float* x, int64_t cols, int64_t token, int64_t tokens, uint8_t* input) {
  Pieces<Dot>(cols).for_each([&](int64_t col, int64_t depth) {
    auto* out = reinterpret_cast<typename Dot::Input*>(input + tokens * packed_bytes<Dot>(col) +
                                                       token * packed_bytes<Dot>(depth));
    int64_t i = 0;
    for (; i + Dot::kStep <= depth; i += Dot::kStep) *out++ = Dot::pack(x + col + i);
    if (i == depth) return;
    float last[Dot::kStep] = {};
    __builtin_memcpy(last, x + col + i, 4 * (depth - i));
    *out = Dot::pack(last);
  });
}

LONGSKIM_INLINE float* output_row(const Product& product, int64_t token) {
  return product.out + (product.out_rows ? product.out_rows[token] : token) * product.out_pitch;
}

// The sums of one piece of the kTileRows rows from `row` on, or of as many as there are.
LONGSKIM_INLINE void add_to_output(const Product& product, int64_t token, int64_t row,
                                   bool is_first_piece, Four sums) {
  float* out = output_row(product, token) + row;
  if (row + kTileRows <= product.rows) [[likely]] {
    return store(out, is_first_piece ? sums : load<Four>(out) + sums);
  }
  for (int r = 0; row + r < product.rows; ++r) out[r] = is_first_piece ? sums[r] : out[r] + sums[r];
}

// The inputs that a thread works through between two unpackings stay in the second-level cache,
// which has a megabyte or more wherever there is AVX-512's bf16.
#ifdef __AVX512BF16__
constexpr int64_t kInputBlockBytes = 512 << 10;
#else
constexpr int64_t kInputBlockBytes = 256 << 10;
#endif

// Cuts the tokens into nearly equal blocks of whole tiles, of which `depth` columns stay cached.
template <class Dot, class Body>
LONGSKIM_INLINE void for_each_block_of_tokens(int64_t tokens, int64_t depth, const Body& body) {
  const int64_t blocks = steps_over(tokens * packed_bytes<Dot>(depth), kInputBlockBytes);
  const int64_t block = steps_over(tokens, blocks * Dot::kTokens) * Dot::kTokens;
  for (int64_t first = 0; first < tokens; first += block) {
    body(first, smaller(first + block, tokens));
  }
}

// A panel is one piece of the four rows from `row` on, unpacked, as [step][row].
template <class Dot, class Row>
LONGSKIM_INLINE void fill_panel(const Product& product, int64_t row, int64_t col, int64_t depth,
                                typename Dot::Weights* panel) {
  for (int r = 0; r < kTileRows; ++r) {
    unpack<Dot, Row>(*product.weight, product.first_row + smaller(row + r, product.rows - 1), col,
                     depth, [&](int64_t step, const auto& w) { panel[step * kTileRows + r] = w; });
  }
}

// Such a panel times the kTokens tokens from `token` on. Calls before_step(step) as it goes.
template <class Dot, int kTokens, class BeforeStep>
LONGSKIM_INLINE void multiply_tile(const Product& product, int64_t row, int64_t col, int64_t depth,
                                   const typename Dot::Weights* panel, int64_t token,
                                   const BeforeStep& before_step) {
  const int64_t pitch = packed_bytes<Dot>(depth);
  DotTile<Dot, kTokens> tile{
      product.input + product.tokens * packed_bytes<Dot>(col) + token * pitch, pitch};
  for (int64_t step = 0; step < steps_over(depth, Dot::kStep); ++step) {
    before_step(step);
    tile.add(
        step, [&](int r) -> const auto& { return panel[step * kTileRows + r]; });
  }
  tile.finish([&](int t, Four sums) { add_to_output(product, token + t, row, col == 0, sums); });
}

LONGSKIM_INLINE Product rows_of(Product product, int64_t first, int64_t count) {
  product.first_row += first;
  product.out += first;
  product.rows = count;
  return product;
}

// Calls body(band) for each run of rows that lie in the same blocks of scales.
template <class Body>
LONGSKIM_INLINE void for_each_band_of_scales(const Product& product, const Body& body) {
  const int64_t height = product.weight->block.rows;
  for (int64_t done = 0, rows = 0; done < product.rows; done += rows) {
    rows = smaller(product.rows - done, height - (product.first_row + done) % height);
    body(rows_of(product, done, rows));
  }
}

}  // namespace
}  // namespace longskim::cpu
