#pragma once

// g++ 12 warns of the undefined vectors that its own AVX-512 header passes on purpose.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#include "kernels/cpu/simd/vector.h"

namespace longskim::cpu {
namespace {

constexpr int kTileTokens = 6;  // times 4 sums, with their operands, fills the 32 registers
constexpr int kKeyBias = 128;

F32 splat(float value) { return _mm512_set1_ps(value); }
F32 fma(F32 a, F32 b, F32 c) { return _mm512_fmadd_ps(a, b, c); }
F32 max(F32 bound, F32 x) { return _mm512_max_ps(bound, x); }
F32 min(F32 bound, F32 x) { return _mm512_min_ps(bound, x); }
I32 round_to_int(F32 x) { return I32(_mm512_cvtps_epi32(x)); }
uint32_t lane_bits(I32 mask) { return _mm512_movepi32_mask(__m512i(mask)); }

Four sum_each(F32 a, F32 b, F32 c, F32 d) {
  const F32 ab = _mm512_unpacklo_ps(a, b) + _mm512_unpackhi_ps(a, b);
  const F32 cd = _mm512_unpacklo_ps(c, d) + _mm512_unpackhi_ps(c, d);
  const F32 all = _mm512_shuffle_ps(ab, cd, 0x44) + _mm512_shuffle_ps(ab, cd, 0xEE);
  const __m256 half = _mm512_castps512_ps256(all) + _mm512_extractf32x8_ps(all, 1);
  return _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1);
}

LONGSKIM_INLINE __m256i load_half(const uint8_t* source) {
  return _mm256_loadu_si256(reinterpret_cast<const __m256i_u*>(source));
}

F32 widen_bf16(const uint8_t* source) {
  return F32(U32(_mm512_cvtepu16_epi32(load_half(source))) << 16);
}

F32 widen_f16(const uint8_t* source) { return _mm512_cvtph_ps(load_half(source)); }

F32 widen_fp8(const uint8_t* source) {
  const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i_u*>(source));
  const __m256i words = _mm256_slli_epi16(_mm256_cvtepi8_epi16(bytes), 7);
  return _mm512_cvtph_ps(words & _mm256_set1_epi16(~0x4000));
}

void widen_fp8_pair(const uint8_t* source, F32* out) {
  const __m512i words =
      _mm512_slli_epi16(_mm512_cvtepi8_epi16(load_half(source)), 7) & _mm512_set1_epi16(~0x4000);
  out[0] = _mm512_cvtph_ps(_mm512_castsi512_si256(words));
  out[1] = _mm512_cvtph_ps(_mm512_extracti64x4_epi64(words, 1));
}

F32 widen_int8(const uint8_t* source) {
  return _mm512_cvtepi32_ps(
      _mm512_cvtepi8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i_u*>(source))));
}

Bytes look_up(Sixteen table, Bytes indices) {
  return Bytes(_mm512_shuffle_epi8(_mm512_broadcast_i32x4(__m128i(table)), __m512i(indices)));
}

Sixteen look_up_sixteen(Sixteen table, Sixteen indices) {
  return Sixteen(_mm_shuffle_epi8(__m128i(table), __m128i(indices)));
}

I32 dot_bytes(I32 sum, Bytes a, Bytes b) {
  return I32(_mm512_dpbusd_epi32(__m512i(sum), __m512i(a), __m512i(b)));
}

I32 dot_bytes(I32 sum, Bytes a0, Bytes b0, Bytes a1, Bytes b1) {
  return dot_bytes(dot_bytes(sum, a0, b0), a1, b1);
}

I32 dot_signed_bytes(I32 sum, Bytes a, Bytes b) { return dot_bytes(sum, a ^ 128, b); }

// Within each 16 bytes, takes pieces of `a` and `b` by turns. `a` gets the first half of those.
template <int kPieceBytes>
LONGSKIM_INLINE void interleave(Bytes& a, Bytes& b) {
  static_assert(kPieceBytes == 4 || kPieceBytes == 8);
  const auto x = __m512i(a), y = __m512i(b);
  a = Bytes(kPieceBytes == 4 ? _mm512_unpacklo_epi32(x, y) : _mm512_unpacklo_epi64(x, y));
  b = Bytes(kPieceBytes == 4 ? _mm512_unpackhi_epi32(x, y) : _mm512_unpackhi_epi64(x, y));
}

Bytes narrow_to_bytes(const I32 (&lanes)[4]) {
  const __m512i mixed =
      _mm512_packs_epi16(_mm512_packs_epi32(__m512i(lanes[0]), __m512i(lanes[1])),
                         _mm512_packs_epi32(__m512i(lanes[2]), __m512i(lanes[3])));
  return Bytes(_mm512_permutexvar_epi32(
      _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), mixed));
}

#ifdef __AVX512BF16__
LONGSKIM_INLINE Bytes round_to_bf16(F32 first, F32 second) {
  return Bytes(_mm512_cvtne2ps_pbh(second, first));
}

LONGSKIM_INLINE F32 dot_bf16(F32 sum, Bytes a, Bytes b) {
  return _mm512_dpbf16_ps(sum, __m512bh(a), __m512bh(b));
}
#endif

}  // namespace
}  // namespace longskim::cpu
