// FP8 times a few tokens, for processors with AVX-512's bf16 dot product and byte permutes. It
// gives the bits of the general kernel.
//
// Two tables give the high and the low byte of each code's bf16. The block's scale, a power of two,
// goes into the input instead, once for all the rows that share it.
#pragma once

#include "base/floats.h"
#include "kernels/cpu/simd/matmul.h"

namespace longskim::cpu {
namespace {

using Words = uint16_t __attribute__((vector_size(kBytes)));

// Bf16Dot, two steps at a time.
struct Bf16RunDot {
  static constexpr int64_t kStep = 2 * Bf16Dot::kStep;
  static constexpr int kTokens = kTileTokens;

  struct Weights {
    Bytes first, second;
  };
  using Input = Weights;

  static LONGSKIM_INLINE F32 add(F32 sum, const Weights& w, const Input& x) {
    return dot_bf16(dot_bf16(sum, w.first, x.first), w.second, x.second);
  }
};

template <>
constexpr int64_t kLongestPiece<Bf16RunDot> = kLongestPiece<Bf16Dot>;

// 128 bytes, of which the low seven bits of an index pick one.
struct ByteTable {
  alignas(kBytes) uint8_t entries[2 * kBytes];

  template <class EntryOf>
  consteval explicit ByteTable(const EntryOf& entry_of) : entries{} {
    for (uint32_t i = 0; i < sizeof entries; ++i) entries[i] = uint8_t(entry_of(i));
  }

  LONGSKIM_INLINE Bytes half(int which) const {
    return in_register(load<Bytes>(entries + which * kBytes));
  }
};

// In assembly, because the rest of this set also runs on Cooper Lake, which lacks the instruction.
LONGSKIM_INLINE Bytes pick_bytes(Bytes first, Bytes second, Bytes indices) {
  asm("vpermi2b %2, %1, %0" : "+v"(indices) : "v"(first), "v"(second));
  return indices;
}

// The last code is NaN, which every tuned kernel reads as the next value up.
consteval uint32_t bf16_of_fp8(uint32_t code) {
  return __builtin_bit_cast(uint32_t, code == 0x7F ? 480.F : Fp8::decode(code)) >> 16;
}

constexpr ByteTable kLowBytes([](uint32_t code) consteval { return bf16_of_fp8(code); });
constexpr ByteTable kHighBytes([](uint32_t code) consteval { return bf16_of_fp8(code) >> 8; });
constexpr ByteTable kByTurns([](uint32_t i) consteval { return i / 2 + i % 2 * kBytes; });

struct UnscaledFp8Row : PlainRow<8> {
  static constexpr int64_t kMostStreamed = kMostPrescaledTokens;

  LONGSKIM_INLINE Bf16RunDot::Weights read(Bf16RunDot /*dot*/, int64_t step) const {
    const auto codes = in_register(load<Bytes>(values + step * kBytes));
    const Bytes low = pick_bytes(kLowBytes.half(0), kLowBytes.half(1), codes);
    const Bytes high = pick_bytes(kHighBytes.half(0), kHighBytes.half(1), codes) | (codes & 128);
    return {pick_bytes(low, high, kByTurns.half(0)), pick_bytes(low, high, kByTurns.half(1))};
  }
};

// The E8M0 scales that leave every weight, and every input but zero, a normal bf16.
struct SafeScales {
  int least = 127 - 117, most = 127 + 119;

  explicit SafeScales(const Product& product) {
    const auto* in = reinterpret_cast<const Words*>(product.input);
    Words lowest = ~Words{}, highest{};
    for (int64_t i = 0; i < product.tokens * product.weight->cols / Bf16Dot::kStep; ++i) {
      const Words exponents = in[i] >> 7 & 255;
      lowest = exponents - 1 < lowest ? exponents - 1 : lowest;  // zero wraps around
      highest = exponents > highest ? exponents : highest;
    }
    for (int lane = 0; lane < Bf16Dot::kStep; ++lane) {
      least = least > 127 - lowest[lane] ? least : 127 - lowest[lane];
      most = int(smaller(most, highest[lane] == 255 ? 0 : 127 + 254 - highest[lane]));
    }
  }

  LONGSKIM_INLINE bool contain(int scale) const { return scale >= least && scale <= most; }
};

// Copies the packed input, times the scales of the product's first row. False if one is unsafe.
inline bool prescale(const Product& product, SafeScales safe, uint8_t* scaled) {
  const StoredMatrix matrix = *product.weight;
  const uint8_t* scales = matrix.scales + product.first_row / matrix.block.rows *
                                              steps_over(matrix.cols, matrix.block.cols);
  const int shift = __builtin_ctz(matrix.block.cols);
  const int64_t tokens = product.tokens;
  const auto* in = reinterpret_cast<const __m512i*>(product.input);
  auto* out = reinterpret_cast<__m512i*>(scaled);
  bool is_safe = true;
  Pieces<Bf16Dot>(matrix.cols).for_each([&](int64_t first, int64_t depth) {
    for (int64_t token = 0; token < tokens; ++token) {
      for (int64_t col = first; col < first + depth; col += Bf16Dot::kStep, ++in) {
        const uint8_t exponent = scales[col >> shift];
        is_safe &= safe.contain(exponent);
        const __mmask32 nonzero = _mm512_test_epi16_mask(*in, _mm512_set1_epi16(0x7F80));
        *out++ = _mm512_mask_add_epi16(*in, nonzero, *in,
                                       _mm512_set1_epi16(int16_t((exponent - 127) * 128)));
      }
    }
  });
  return is_safe;
}

inline void multiply_fp8(const Product& product, uint8_t* panel) {
  const StoredMatrix& matrix = *product.weight;
  if (!__builtin_cpu_supports("avx512vbmi") || product.tokens > kMostPrescaledTokens ||
      matrix.cols % Bf16RunDot::kStep != 0) {
    return multiply<Bf16Dot, Fp8Row>(product, panel);
  }
  const SafeScales safe(product);
  for_each_band_of_scales(product, [&](const Product& band) {
    if (!prescale(band, safe, panel)) return multiply<Bf16Dot, Fp8Row>(band, panel);
    Product scaled = band;
    scaled.input = panel;
    multiply_streaming<Bf16RunDot, UnscaledFp8Row>(scaled);
  });
}

consteval KernelTable with_fp8_by_table(KernelTable table) {
  table.fp8.narrow.multiply = multiply_fp8;
  return table;
}

}  // namespace
}  // namespace longskim::cpu
