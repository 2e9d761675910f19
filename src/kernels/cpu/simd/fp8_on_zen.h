// FP8 times a few tokens, for AMD's processors with AVX2 alone. It gives the bits of the general
// kernel in half the time.
//
// A code's bits are shifted straight into a float32, which is then the weight ÷ kShiftedFp8Gain.
// That gain and the block's scale, both powers of two, go into the input instead, once for all the
// rows that share the scale. FP8's subnormals stay subnormal, and Intel's cores multiply those in
// slow microcode, so they keep the general kernel.
#pragma once

#include "kernels/cpu/simd/matmul.h"

namespace longskim::cpu {
namespace {

constexpr float kShiftedFp8Gain = 0x1p120F;

// Float32Dot, two steps at a time, with the even columns of each vector before its odd ones.
struct EvensFirstDot {
  static constexpr int64_t kStep = 2 * kLanes;
  static constexpr int kTokens = kTileTokens;

  struct Weights {
    F32 first, second;
  };
  using Input = Weights;

  static LONGSKIM_INLINE F32 add(F32 sum, const Weights& w, const Input& x) {
    return fma(w.second, x.second, fma(w.first, x.first, sum));
  }
  static LONGSKIM_INLINE F32 from_order(F32 x) {
    return _mm256_permutevar8x32_ps(x, _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
  }
  static LONGSKIM_INLINE F32 to_order(F32 x) {
    return _mm256_permutevar8x32_ps(x, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
  }
};

struct ShiftedFp8Row : PlainRow<8> {
  static constexpr int64_t kMostStreamed = kMostPrescaledTokens;

  LONGSKIM_INLINE EvensFirstDot::Weights read(EvensFirstDot /*dot*/, int64_t step) const {
    const __m256i codes =
        _mm256_broadcastsi128_si256(load_half(values + step * EvensFirstDot::kStep));
    // One multiply picks the even or the odd bytes, extends their signs and shifts them by four.
    const __m256i pick = _mm256_setr_m128i(_mm_set1_epi16(16), _mm_set1_epi16(16 << 8));
    const __m256i tops = _mm256_maddubs_epi16(pick, codes) & _mm256_set1_epi16(~0x7800);
    return {F32(_mm256_unpacklo_epi16(__m256i{}, tops)),
            F32(_mm256_unpackhi_epi16(__m256i{}, tops))};
  }
};

// Copies the packed input, times the scales of the product's first row.
inline void prescale(const Product& product, uint8_t* scaled) {
  const auto* in = reinterpret_cast<const F32*>(product.input);
  auto* out = reinterpret_cast<F32*>(scaled);
  const bool in_four_streams = product.tokens <= kMostTokensInFourStreams<ShiftedFp8Row>;
  StreamStarts<ShiftedFp8Row> starts(product);
  Pieces<Float32Dot>(product.weight->cols).for_each([&](int64_t col, int64_t depth) {
    Fp8Row row;
    row.point(*product.weight, product.first_row, col, depth);
    for (int64_t token = 0; token < product.tokens; ++token) {
      for (int64_t run = 0; run < depth / kFineFp8Block; ++run) {
        if (in_four_streams) starts.take_turn();
        const float scale = row.scales[run] * (kShiftedFp8Gain / kFp8Gain);
        LONGSKIM_UNROLL
        for (int i = 0; i < kFineFp8Block / kLanes; ++i) {
          *out++ = EvensFirstDot::from_order(*in++) * scale;
        }
      }
    }
  });
}

inline bool has_finite_results(const Product& product) {
  I32 finite = ~I32{};
  for (int64_t token = 0; token < product.tokens; ++token) {
    for_each_vector(product.rows, [&](int64_t row, int64_t lanes) {
      finite &= abs(load_up_to(output_row(product, token) + row, lanes)) < __builtin_inff();
    });
  }
  return lane_bits(~finite) == 0;
}

inline void multiply_fp8(const Product& product, uint8_t* panel) {
  const StoredMatrix& matrix = *product.weight;
  // A program that embeds the library may have told the processor to read subnormals as zero.
  const bool keeps_subnormals = _MM_GET_DENORMALS_ZERO_MODE() == _MM_DENORMALS_ZERO_OFF;
  if (!__builtin_cpu_is("amd") || !keeps_subnormals || product.tokens > kMostPrescaledTokens ||
      matrix.scale_storage != Storage::kE8m0 || matrix.cols % kFineFp8Block != 0) {
    return multiply<Float32Dot, Fp8Row>(product, panel);
  }
  for_each_band_of_scales(product, [&](const Product& band) {
    prescale(band, panel);
    Product scaled = band;
    scaled.input = panel;
    multiply_streaming<EvensFirstDot, ShiftedFp8Row>(scaled);
    // An input times its scale overflows from 256 on.
    if (!has_finite_results(band)) multiply<Float32Dot, Fp8Row>(band, panel);
  });
}

consteval KernelTable with_fp8_on_zen(KernelTable table) {
  table.fp8.float32.multiply = table.fp8.narrow.multiply = multiply_fp8;
  return table;
}

}  // namespace
}  // namespace longskim::cpu
