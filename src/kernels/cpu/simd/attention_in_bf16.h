// Attention with AVX-512's dot product of bf16 pairs, which does twice the work of a float32
// multiply. Rows keep their values. Queries and softmax weights are rounded, as on a GPU.
#pragma once

#include "kernels/cpu/simd/attention.h"

namespace longskim::cpu {
namespace {

// Moves `count` floats, as bf16, to the start of their own memory, and fills the last step up with
// zeros.
LONGSKIM_INLINE void narrow_in_place(float* x, int64_t count) {
  int64_t i = 0;
  for (; i + Bf16Dot::kStep <= count; i += Bf16Dot::kStep) store(x + i / 2, Bf16Dot::pack(x + i));
  if (i == count) return;
  const auto left = (1U << (count - i)) - 1;
  store(x + i / 2, round_to_bf16(_mm512_maskz_loadu_ps(__mmask16(left), x + i),
                                 _mm512_maskz_loadu_ps(left >> kLanes, x + i + kLanes)));
}

inline void load_bf16_query(const float* query, float scale, int64_t width, float* out) {
  load_query(query, scale, width, out);
  narrow_in_place(out, width);
}

LONGSKIM_INLINE void copy_bf16(const uint8_t* source, int64_t count, float* out) {
  int64_t i = 0;
  for (; i + Bf16Dot::kStep <= count; i += Bf16Dot::kStep) store(out + i / 2, load(source + 2 * i));
  if (i == count) return;
  store(out + i / 2, _mm512_maskz_loadu_epi16((1U << (count - i)) - 1, source + 2 * i));
}

LONGSKIM_INLINE void read_row_as_bf16(const RowFormat& format, const uint8_t* row, float* out) {
  if (format.encoding == RowEncoding::kBf16) {
    copy_bf16(row, format.width, out);
  } else if (format.encoding == RowEncoding::kFp8 &&
             (format.width - format.tail) % Bf16Dot::kStep == 0) {
    const Fp8StateRow parts(format, row);
    for (int64_t i = 0; i < parts.codes; i += Bf16Dot::kStep) {
      F32 values[2];
      widen_fp8_pair(row + i, values);
      const F32 scale = splat(parts.scale_at(i));
      store(out + i / 2, round_to_bf16(values[0] * scale, values[1] * scale));
    }
    copy_bf16(parts.tail, format.tail, out + parts.codes / 2);
  } else {
    widen_state_row(format, row, out);
    narrow_in_place(out, format.width);
  }
}

inline void exponentiate_to_bf16(float* scores, int64_t visible, int64_t count, float* top,
                                 float* total) {
  exponentiate(scores, visible, count, top, total);
  narrow_in_place(scores, count);
}

// A pair is one column of two rows, so the rows are woven together, a strip of columns at a time.
inline void sum_bf16_values(const WeightedSums& job) {
  constexpr int64_t kStrip = 4 * kLanes;
  alignas(kBytes) float woven[kSegment / 2][kStrip];
  const auto first_half = __m512i(lane_numbers() * 0x10001 + (2 * int32_t{kLanes} << 16));
  const auto second_half = __m512i(I32(first_half) + int32_t{kLanes} * 0x10001);
  WeightedSums strip = job;
  strip.sources = woven[0];
  strip.source_pitch = kStrip;
  strip.source_count = steps_over(job.source_count, 2);
  for (int64_t col = 0; col < job.width; col += kStrip) {
    strip.width = smaller(kStrip, job.width - col);
    strip.out = job.out + col;
    for (int64_t pair = 0; pair < strip.source_count; ++pair) {
      // An odd row out goes with itself, whose second weight is zero.
      const float* even = job.sources + 2 * pair * job.source_pitch + col / 2;
      const float* odd = even + (2 * pair + 1 < job.source_count ? job.source_pitch : 0);
      for (int64_t i = 0; i < strip.width; i += Bf16Dot::kStep) {
        const auto a = __m512i(load(even + i / 2)), b = __m512i(load(odd + i / 2));
        store(woven[pair] + i, _mm512_permutex2var_epi16(a, first_half, b));
        store(woven[pair] + i + kLanes, _mm512_permutex2var_epi16(a, second_half, b));
      }
    }
    weighted_sums<Bf16Dot>(strip);
  }
}

consteval KernelTable with_attention_in_bf16(KernelTable table) {
  table.narrow_attention = {load_bf16_query, gather<read_row_as_bf16>, score_segment<Bf16Dot>,
                            exponentiate_to_bf16, sum_bf16_values};
  return table;
}

}  // namespace
}  // namespace longskim::cpu
