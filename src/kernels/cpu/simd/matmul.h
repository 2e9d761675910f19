// Weights times tokens. A row is cut into pieces that depend on its length alone, each piece is one
// dot product, and the pieces' sums are added in order. One token and a thousand get the same bits.
#pragma once

#include "kernels/cpu/simd/weight_prefetch.h"
#include "kernels/cpu/simd/weight_rows.h"

namespace longskim::cpu {
namespace {

// The inputs that a thread works through between two unpackings stay in the second-level cache,
// which has a megabyte or more wherever there is AVX-512's bf16.
#ifdef __AVX512BF16__
constexpr int64_t kInputBlockBytes = 512 << 10;
#else
constexpr int64_t kInputBlockBytes = 256 << 10;
#endif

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

// One piece of the four rows from `row` on, as [step][row].
template <class Dot, class Row>
LONGSKIM_INLINE void fill_panel(const Product& product, int64_t row, int64_t col, int64_t depth,
                                typename Dot::Weights* panel) {
  static_assert(kLongestPiece<Dot> / Dot::kStep * kTileRows * sizeof *panel <= kPanelBytes);
  for (int r = 0; r < kTileRows; ++r) {
    unpack<Dot, Row>(*product.weight, product.first_row + smaller(row + r, product.rows - 1), col,
                     depth, [&](int64_t step, const auto& w) { panel[step * kTileRows + r] = w; });
  }
}

// With AVX2's floats, the first-level cache also has room for the next tile's inputs.
template <class Dot, int kTokens>
LONGSKIM_INLINE void add_panel(DotTile<Dot, kTokens>& tile, const typename Dot::Weights* panel,
                               int64_t steps, const uint8_t* next_inputs) {
  const auto add = [&](int64_t step) __attribute__((always_inline)) {
    tile.add(
        step, [&](int r) -> const auto& { return panel[step * kTileRows + r]; });
  };
  int64_t step = 0;
  if constexpr (2 * kBytes == kCacheLine && std::is_same_v<Dot, Float32Dot>) {
    for (; step + 2 <= steps; step += 2, next_inputs += kTokens * kCacheLine) {
      LONGSKIM_UNROLL
      for (int t = 0; t < kTokens; ++t) __builtin_prefetch(next_inputs + t * kCacheLine);
      add(step);
      add(step + 1);
    }
  }
  for (; step < steps; ++step) add(step);
}

// One piece of four rows, unpacked into the panel, times a block of tokens.
template <class Dot, class Row>
void multiply_panel(const Product& product, int64_t row, int64_t col, int64_t depth,
                    int64_t first_token, int64_t end_token, typename Dot::Weights* panel) {
  const StoredMatrix& matrix = *product.weight;
  fill_panel<Dot, Row>(product, row, col, depth, panel);

  // The next panel's bytes are asked for a few lines a tile, while this one is multiplied.
  const int64_t row_bytes = matrix.cols * Row::kBits / 8;
  const int64_t lines = steps_over(depth * Row::kBits / 8, kCacheLine);
  const int64_t lines_per_tile =
      steps_over(lines, steps_over(end_token - first_token, Dot::kTokens));
  const uint8_t* next =
      matrix.values + (product.first_row + row + kTileRows) * row_bytes + col * Row::kBits / 8;

  const int64_t steps = steps_over(depth, Dot::kStep);
  const int64_t pitch = packed_bytes<Dot>(depth);
  const uint8_t* input = product.input + product.tokens * packed_bytes<Dot>(col);
  for (int64_t token = first_token, line = 0; token < end_token; token += Dot::kTokens) {
    for (const int64_t end = smaller(line + lines_per_tile, lines); line < end; ++line) {
      LONGSKIM_UNROLL
      for (int r = 0; r < kTileRows; ++r) {
        __builtin_prefetch(next + r * row_bytes + line * kCacheLine, 0, kSecondLevel);
      }
    }
    const int64_t next_token =
        token + Dot::kTokens < end_token ? token + Dot::kTokens : first_token;
    with_count<Dot::kTokens>(end_token - token, [&]<int kTokens>() {
      DotTile<Dot, kTokens> tile{input + token * pitch, pitch};
      add_panel(tile, panel, steps, input + next_token * pitch);
      tile.finish(
          [&](int t, Four sums) { add_to_output(product, token + t, row, col == 0, sums); });
    });
  }
}

// Some tokens, as an expert has in prefill: memory and arithmetic are both near their limits, and
// must overlap. So rows are read in order, and the next are asked for evenly over all the steps.
// It takes more than one tile of tokens, whose whole inputs should fit the second-level cache.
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
  for (int64_t row = 0; row < product.rows; row += kTileRows) {
    prefetch_scales<Row>(matrix, product.first_row + row + 2 * kTileRows, kTileRows);
    pieces.for_each([&](int64_t col, int64_t depth) __attribute__((always_inline)) {
      fill_panel<Dot, Row>(product, row, col, depth, panel);
      ahead.start_piece<Row>(matrix, product.first_row + row, col);
      const int64_t pitch = packed_bytes<Dot>(depth);
      const uint8_t* input = product.input + product.tokens * packed_bytes<Dot>(col);
      for (int64_t token = first_token; token < end_token; token += Dot::kTokens) {
        with_count<Dot::kTokens>(
            end_token - token, [&]<int kTokens>() __attribute__((always_inline)) {
              DotTile<Dot, kTokens> tile{input + token * pitch, pitch};
              for (int64_t step = 0; step < steps_over(depth, Dot::kStep); ++step) {
                LONGSKIM_UNROLL
                for (int turn = 0; turn < kTurnsAStep; ++turn) ahead.take_turn();
                tile.add(
                    step, [&](int r) -> const auto& { return panel[step * kTileRows + r]; });
              }
              tile.finish([&](int t, Four sums) {
                add_to_output(product, token + t, row, col == 0, sums);
              });
            });
      }
    });
  }
}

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
  if constexpr (kBytes == kCacheLine) {  // narrower vectors are slower than memory by now
    if (inputs_fit && product.tokens > Dot::kTokens) {
      return multiply_in_order<Dot, Row>(product, 0, product.tokens, panel);
    }
  }
  // Many tokens: arithmetic is the limit, so weights are unpacked once for a block of them.
  const Pieces<Dot> pieces(cols);
  const int64_t blocks =
      steps_over(product.tokens * packed_bytes<Dot>(pieces.depth), kInputBlockBytes);
  const int64_t block = steps_over(product.tokens, blocks * Dot::kTokens) * Dot::kTokens;
  for (int64_t token = 0; token < product.tokens; token += block) {
    pieces.for_each([&](int64_t col, int64_t depth) {
      for (int64_t row = 0; row < product.rows; row += kTileRows) {
        multiply_panel<Dot, Row>(product, row, col, depth, token,
                                 smaller(token + block, product.tokens),
                                 reinterpret_cast<typename Dot::Weights*>(panel));
      }
    });
  }
}

template <class Row>
void widen_row(const StoredMatrix& weight, int64_t row, float* out) {
  Pieces<Float32Dot>(weight.cols).for_each([&](int64_t col, int64_t depth) {
    unpack<Float32Dot, Row>(weight, row, col, depth,
                            [&](int64_t step, F32 w) { store(out + col + step * kLanes, w); });
  });
}

template <class Row, class NarrowDot>
constexpr MatmulKernels matmul_kernels() {
  return {{pack<Float32Dot>, multiply<Float32Dot, Row>},
          {pack<NarrowDot>, multiply<NarrowDot, Row>},
          widen_row<Row>};
}

}  // namespace
}  // namespace longskim::cpu
