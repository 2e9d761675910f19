// Attention with AVX2's product of 16-bit pairs, which does twice the work of a float32 multiply.
//
// Queries and rows are scaled to a length of 32,767 and rounded, so no dot product can overflow.
// Softmax weights are scaled to that sum. Converting a row pays only where many heads share it.
#pragma once

#include "kernels/cpu/simd/attention.h"

namespace longskim::cpu {
namespace {

constexpr float kLargestWord = 32767;
constexpr int64_t kWords = 2 * kLanes;  // in a vector
constexpr int64_t kWidthUnit = 2 * kWords;
constexpr int64_t kWidestRow = 1024;
// A shared row ends in its rotated columns. No norm ties their size to the others', so they are a
// part of their own, with its own scale.
constexpr int32_t kRotatedCols = 64;
constexpr int kParts = 2;

inline bool suits_int16(const AttentionForm& form) {
  return !form.has_own_values && form.heads_a_row >= 16 && form.key_width > kRotatedCols &&
         form.key_width <= kWidestRow && form.key_width % kWidthUnit == 0 &&
         form.value_width % kWords == 0;
}

// What starts a query or a gathered row. Its words follow, in the order of to_words().
struct alignas(kBytes) WordRow {
  float units[kParts];
  int32_t edges[kParts + 1];  // the columns between which the parts lie

  static LONGSKIM_INLINE const WordRow& at(const float* row) {
    return *reinterpret_cast<const WordRow*>(row);
  }
  LONGSKIM_INLINE const int32_t* pairs_from(int64_t col) const {
    return reinterpret_cast<const int32_t*>(this + 1) + col / 2;
  }
};

// Four of each by turns, which weaving two rows together undoes.
LONGSKIM_INLINE __m256i to_words(F32 first, F32 second) {
  return _mm256_packs_epi32(__m256i(round_to_int(first)), __m256i(round_to_int(second)));
}

LONGSKIM_INLINE float factor_to_words(float size) {
  return size > 0x1p-100F ? kLargestWord / size : 0;
}

LONGSKIM_INLINE float length_of(const float* x, int64_t count) {
  F32 a{}, b{}, c{}, d{};
  for (int64_t i = 0; i < count; i += kWidthUnit) {
    const auto add_square = [&](F32 & sum, int vector) __attribute__((always_inline)) {
      const F32 values = load(x + i + vector * kLanes);
      sum = fma(values, values, sum);
    };
    add_square(a, 0), add_square(b, 1), add_square(c, 2), add_square(d, 3);
  }
  return __builtin_sqrtf(sum_lanes((a + b) + (c + d)));
}

LONGSKIM_INLINE void round_row(const float* x, float scale, int32_t width, float* out) {
  const int32_t split = width - kRotatedCols;
  const float lengths[] = {length_of(x, split), length_of(x + split, kRotatedCols)};
  const float unit = scale / kLargestWord;
  const WordRow row{{lengths[0] * unit, lengths[1] * unit}, {0, split, width}};
  store(out, row);
  out += kLanes;
  LONGSKIM_UNROLL
  for (int part = 0; part < kParts; ++part) {
    const float factor = factor_to_words(lengths[part]);
    for (int64_t col = row.edges[part]; col < row.edges[part + 1]; col += kWidthUnit) {
      LONGSKIM_UNROLL
      for (int i = 0; i < kWidthUnit / kWords; ++i, x += kWords, out += kLanes) {
        store(out, to_words(load(x) * factor, load(x + kLanes) * factor));
      }
    }
  }
}

inline void load_int16_query(const float* query, float scale, int64_t width, float* out) {
  round_row(query, scale, int32_t(width), out);
}

LONGSKIM_INLINE void read_row_as_int16(const RowFormat& format, const uint8_t* row, float* out) {
  alignas(kBytes) float widened[kWidestRow + kLanes];
  widen_state_row(format, row, widened);
  round_row(widened, 1, int32_t(format.width), out);
}

// A pair of words for each of kWords results. Both products multiply a run of these by one pair of
// each output's words a step, so neither sums across lanes.
struct StripStep {
  __m256i halves[2];
};
constexpr int kStripOutputs = 6;  // with their operands, their sums fill the registers

// In assembly, or GCC overlaps these, and runs out of registers.
LONGSKIM_INLINE void add_pair_products(I32 (&sums)[2], I32 pair, const StripStep& words) {
  I32 products;
  asm("vpmaddwd %4, %2, %3; vpmaddwd %5, %2, %2; vpaddd %3, %0, %0; vpaddd %2, %1, %1"
      : "+x"(sums[0]), "+x"(sums[1]), "+&x"(pair), "=&x"(products)
      : "x"(words.halves[0]), "x"(words.halves[1]));
}

// Calls emit(output, half, its sums).
template <int kOutputs, class Emit>
LONGSKIM_INLINE void multiply_strip(const int32_t* pairs, int64_t pitch, const StripStep* strip,
                                    int64_t steps, const Emit& emit) {
  I32 sums[kOutputs][2] = {};
  for (int64_t step = 0; step < steps; ++step) {
    const StripStep words = strip[step];
    LONGSKIM_UNROLL
    for (int m = 0; m < kOutputs; ++m) {
      add_pair_products(sums[m], I32{} + load<int32_t>(pairs + m * pitch + step), words);
    }
  }
  LONGSKIM_UNROLL
  for (int m = 0; m < kOutputs; ++m) {
    emit(m, 0, to_float(sums[m][0]));
    emit(m, 1, to_float(sums[m][1]));
  }
}

// Lays kLanes keys across the lanes of one half of a strip.
LONGSKIM_INLINE void turn_rows(const WordRow* const* rows, int64_t width, int half,
                               StripStep* strip) {
  for (int64_t col = 0; col < width; col += kWords / 2, strip += 4) {
    Bytes fours[4];
    LONGSKIM_UNROLL
    for (int r = 0; r < 4; ++r) {
      fours[r] = Bytes(_mm256_setr_m128i(load<__m128i>(rows[r]->pairs_from(col)),
                                         load<__m128i>(rows[r + 4]->pairs_from(col))));
    }
    transpose_fours(fours);
    LONGSKIM_UNROLL
    for (int i = 0; i < 4; ++i) strip[i].halves[half] = __m256i(fours[i]);
  }
}

inline void score_in_int16(const float* queries, int64_t query_count, const float* keys,
                           int64_t key_count, int64_t width, int64_t pitch,
                           const StoredRows& upcoming, float* scores) {
  RowPrefetcher prefetcher(upcoming,
                           steps_over(key_count, kWords) * steps_over(query_count, kStripOutputs));
  const WordRow layout = WordRow::at(keys);
  StripStep strip[kWidestRow / 2];
  for (int64_t key = 0; key < key_count; key += kWords) {
    const WordRow* rows[kWords];
    float key_units[kParts][kWords];
    for (int r = 0; r < kWords; ++r) {
      rows[r] = &WordRow::at(keys + smaller(key + r, key_count - 1) * pitch);
      for (int part = 0; part < kParts; ++part) key_units[part][r] = rows[r]->units[part];
    }
    for (int half = 0; half < 2; ++half) turn_rows(rows + half * kLanes, width, half, strip);
    for (int64_t query = 0; query < query_count; query += kStripOutputs) {
      prefetcher.take_turn();
      const float* tile = queries + query * pitch;
      for (int part = 0; part < kParts; ++part) {
        const auto add = [&](int m, int half, F32 sums) __attribute__((always_inline)) {
          float* out = scores + (query + m) * kSegment + key + half * kLanes;
          const F32 units =
              load(key_units[part] + half * kLanes) * WordRow::at(tile + m * pitch).units[part];
          store(out, fma(sums, units, part == 0 ? F32{} : load(out)));
        };
        const int64_t first = layout.edges[part], end = layout.edges[part + 1];
        with_count<kStripOutputs>(
            query_count - query, [&]<int kOutputs>() __attribute__((always_inline)) {
              multiply_strip<kOutputs>(WordRow::at(tile).pairs_from(first), pitch,
                                       strip + first / 2, (end - first) / 2, add);
            });
      }
    }
  }
}

// One output's weights, each times its row's unit, in order. Returns the unit of its sums.
LONGSKIM_INLINE float round_weights(const float* weights, const float* row_units, int64_t count,
                                    int32_t* pairs) {
  const auto scaled = [&](int64_t i) __attribute__((always_inline)) {
    return load_up_to(weights + i, count - i) * load(row_units + i);
  };
  F32 sums{};
  for (int64_t i = 0; i < count; i += kLanes) sums += scaled(i);
  const float total = sum_lanes(sums);
  const float factor = factor_to_words(total);
  for (int64_t i = 0; i < count; i += kWords) {
    const __m256i words = to_words(scaled(i) * factor, scaled(i + kLanes) * factor);
    store(pairs + i / 2, _mm256_permute4x64_epi64(words, 0xD8));
  }
  return total / kLargestWord;
}

// A pair is one column of two rows. An odd row out goes with itself, whose second weight is zero.
LONGSKIM_INLINE void weave_rows(const WeightedSums& job, int64_t col, StripStep* strip) {
  for (int64_t row = 0; row < job.source_count; row += 2) {
    const auto words_of = [&](int64_t j) __attribute__((always_inline)) {
      return load<__m256i>(WordRow::at(job.sources + j * job.source_pitch).pairs_from(col));
    };
    const __m256i even = words_of(row), odd = words_of(smaller(row + 1, job.source_count - 1));
    *strip++ = {_mm256_unpacklo_epi16(even, odd), _mm256_unpackhi_epi16(even, odd)};
  }
}

inline void sum_int16_values(const WeightedSums& shared) {
  constexpr int64_t kOutputsAtOnce = 16 * kStripOutputs;
  const WeightedSums job = shared;  // a copy that the stores cannot alias
  const WordRow layout = WordRow::at(job.sources);
  alignas(kBytes) int32_t weights[kOutputsAtOnce][kSegment / 2];
  float units[kOutputsAtOnce];
  StripStep strip[kSegment / 2];
  for (int part = 0; part < kParts && layout.edges[part] < job.width; ++part) {
    float row_units[kSegment] = {};
    for (int64_t j = 0; j < job.source_count; ++j) {
      row_units[j] = WordRow::at(job.sources + j * job.source_pitch).units[part];
    }
    for (int64_t first = 0; first < job.out_count; first += kOutputsAtOnce) {
      const int64_t outputs = smaller(kOutputsAtOnce, job.out_count - first);
      for (int64_t m = 0; m < outputs; ++m) {
        units[m] = round_weights(job.weights + (first + m) * job.weight_pitch, row_units,
                                 job.source_count, weights[m]);
      }
      const int64_t end = smaller(layout.edges[part + 1], job.width);
      for (int64_t col = layout.edges[part]; col < end; col += kWords) {
        weave_rows(job, col, strip);
        for (int64_t tile = 0; tile < outputs; tile += kStripOutputs) {
          const auto put = [&](int m, int half, F32 sums) __attribute__((always_inline)) {
            store(job.out + (first + tile + m) * job.out_pitch + col + half * kLanes,
                  sums * units[tile + m]);
          };
          with_count<kStripOutputs>(
              outputs - tile, [&]<int kOutputs>() __attribute__((always_inline)) {
                multiply_strip<kOutputs>(&weights[0][0] + tile * kSegment / 2, kSegment / 2, strip,
                                         steps_over(job.source_count, 2), put);
              });
        }
      }
    }
  }
}

consteval KernelTable with_attention_in_int16(KernelTable table) {
  table.narrow_attention = {load_int16_query, gather<read_row_as_int16>, score_in_int16,
                            exponentiate,     sum_int16_values,          suits_int16};
  return table;
}

}  // namespace
}  // namespace longskim::cpu
