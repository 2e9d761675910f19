// Unpacking stored index keys to a byte for each value.
#pragma once

#include "kernels/cpu/simd/dots.h"

namespace longskim::cpu {
namespace {

LONGSKIM_INLINE float unpack_int8_key(const uint8_t* stored, int64_t width, uint8_t* out) {
  int64_t i = 0;
#pragma GCC unroll 4
  for (; i + kBytes <= width; i += kBytes) {
    store(out + i, load<Bytes>(stored + i) + uint8_t{kKeyBias});
  }
  for (; i < width; ++i) out[i] = stored[i] + kKeyBias;
  return load<float>(stored + width);
}

// Each block is shifted up from the smallest scale that its row may have.
struct Fp4KeyScales {
  const uint8_t* exponents;
  int top = 0;

  LONGSKIM_INLINE Fp4KeyScales(const uint8_t* stored, int64_t width)
      : exponents(stored + width / 2) {
#pragma GCC unroll 4
    for (int64_t block = 0; block < width / kFp4Block; ++block) {
      top = exponents[block] > top ? exponents[block] : top;
    }
  }

  LONGSKIM_INLINE int shift(int64_t block) const {
    return (exponents[block] - top + kFp4ScaleSpread) & 3;
  }
  LONGSKIM_INLINE float unit() const { return power_of_two(top) / (2 << kFp4ScaleSpread); }
};

LONGSKIM_INLINE float unpack_fp4_key(const uint8_t* stored, int64_t width, uint8_t* out) {
  const Fp4KeyScales scales(stored, width);
  static constexpr Sixteen kDoubled = kBiasedFp4 - kFp4Bias;
  static constexpr Sixteen kByShift[] = {kDoubled, kDoubled << 1, kDoubled << 2, kDoubled << 3};
  static_assert(kFp4ScaleSpread == 3);
  int64_t block = 0;
#ifdef __AVX512F__
  // Four blocks at a time, each with its own table in a quarter of the vector.
  for (const auto tables = load<Bytes>(kByShift) + uint8_t{kKeyBias};
       block + 4 <= width / kFp4Block; block += 4) {
    const I32 exponents =
        (I32{} + load<int32_t>(scales.exponents + block)) >> (lane_numbers() / 4 * 8) & 255;
    const I32 places = (exponents - scales.top + kFp4ScaleSpread) * 4 + lane_numbers() % 4;
    const __m512i table = _mm512_permutexvar_epi32(__m512i(places), __m512i(tables));
    const auto pairs = load<Bytes>(stored + block * 16);
    const __m512i even = _mm512_shuffle_epi8(table, __m512i(pairs & 15));
    const __m512i odd = _mm512_shuffle_epi8(table, __m512i(Bytes(U32(pairs) >> 4) & 15));
    const __m512i by_turns = _mm512_setr_epi64(0, 1, 8, 9, 2, 3, 10, 11);
    store(out + block * kFp4Block, _mm512_permutex2var_epi64(even, by_turns, odd));
    store(out + block * kFp4Block + kBytes, _mm512_permutex2var_epi64(even, by_turns + 4, odd));
  }
#endif
  for (; block < width / kFp4Block; ++block) {
    const Sixteen table = kByShift[scales.shift(block)] + uint8_t{kKeyBias};
    const auto pairs = load<Sixteen>(stored + block * 16);
    store(out + block * kFp4Block, look_up_sixteen(table, pairs & 15));
    store(out + block * kFp4Block + 16, look_up_sixteen(table, pairs >> 4));
  }
  return scales.unit();
}

inline void unpack_keys(const RowFormat& format, const IndexKeys& shared, uint8_t* rows,
                        int64_t pitch, float* scales) {
  const IndexKeys stored = shared;  // a store of bytes could change the original
  const bool is_fp4 = format.encoding == RowEncoding::kFp4;
  const auto unpack_all = [&](int64_t width) __attribute__((always_inline)) {
    for (int64_t key = 0; key < stored.count; ++key) {
      const uint8_t* row = stored.rows + key * stored.pitch;
      scales[key] = is_fp4 ? unpack_fp4_key(row, width, rows + key * pitch)
                           : unpack_int8_key(row, width, rows + key * pitch);
    }
  };
  constexpr int64_t kReleasedWidth = 128;  // as a constant, it leaves no loop within a key
  if (format.width == kReleasedWidth) return unpack_all(kReleasedWidth);
  unpack_all(format.width);
}

}  // namespace
}  // namespace longskim::cpu
