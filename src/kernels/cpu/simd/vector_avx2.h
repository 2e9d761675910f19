#pragma once

#include <immintrin.h>

#include "kernels/cpu/simd/vector.h"

namespace longskim::cpu {
namespace {

constexpr int kTileTokens = 3;  // times 4 sums, with their operands, fills the 16 registers
constexpr int kKeyBias = 128;

F32 splat(float value) { return _mm256_set1_ps(value); }
F32 fma(F32 a, F32 b, F32 c) { return _mm256_fmadd_ps(a, b, c); }
F32 max(F32 bound, F32 x) { return _mm256_max_ps(bound, x); }
F32 min(F32 bound, F32 x) { return _mm256_min_ps(bound, x); }
I32 round_to_int(F32 x) { return I32(_mm256_cvtps_epi32(x)); }
uint32_t lane_bits(I32 mask) { return _mm256_movemask_ps(F32(mask)); }

Four sum_each(F32 a, F32 b, F32 c, F32 d) {
  const F32 ab = _mm256_unpacklo_ps(a, b) + _mm256_unpackhi_ps(a, b);
  const F32 cd = _mm256_unpacklo_ps(c, d) + _mm256_unpackhi_ps(c, d);
  const F32 all = _mm256_shuffle_ps(ab, cd, 0x44) + _mm256_shuffle_ps(ab, cd, 0xEE);
  return _mm256_castps256_ps128(all) + _mm256_extractf128_ps(all, 1);
}

LONGSKIM_INLINE __m128i load_half(const uint8_t* source) {
  return _mm_loadu_si128(reinterpret_cast<const __m128i_u*>(source));
}

// The load fills both halves at no cost, so one shuffle does what would take a widen and a shift.
F32 widen_bf16(const uint8_t* source) {
  const __m256i spread =
      _mm256_setr_epi8(-1, -1, 0, 1, -1, -1, 2, 3, -1, -1, 4, 5, -1, -1, 6, 7,  //
                       -1, -1, 8, 9, -1, -1, 10, 11, -1, -1, 12, 13, -1, -1, 14, 15);
  return F32(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_half(source)), spread));
}

F32 widen_f16(const uint8_t* source) { return _mm256_cvtph_ps(load_half(source)); }

F32 widen_fp8(const uint8_t* source) {
  const __m128i words = _mm_slli_epi16(_mm_cvtepi8_epi16(_mm_loadu_si64(source)), 7);
  return _mm256_cvtph_ps(words & _mm_set1_epi16(~0x4000));
}

// Converting from memory needs no shuffle, so the words are made to go through the stack.
void widen_fp8_pair(const uint8_t* source, F32* out) {
  __m256i words =
      _mm256_slli_epi16(_mm256_cvtepi8_epi16(load_half(source)), 7) & _mm256_set1_epi16(~0x4000);
  asm("" : "+m"(words));
  out[0] = widen_f16(reinterpret_cast<const uint8_t*>(&words));
  out[1] = widen_f16(reinterpret_cast<const uint8_t*>(&words) + 16);
}

F32 widen_int8(const uint8_t* source) {
  return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadu_si64(source)));
}

Bytes look_up(Sixteen table, Bytes indices) {
  return Bytes(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(__m128i(table)), __m256i(indices)));
}

Sixteen look_up_sixteen(Sixteen table, Sixteen indices) {
  return Sixteen(_mm_shuffle_epi8(__m128i(table), __m128i(indices)));
}

LONGSKIM_INLINE __m256i pair_sums(Bytes a, Bytes b) {
  return _mm256_maddubs_epi16(__m256i(a), __m256i(b));
}

LONGSKIM_INLINE __m256i add_pair_sums(__m256i words, Bytes a, Bytes b) {
  words = _mm256_add_epi16(words, pair_sums(a, b));
  asm("" : "+x"(words));  // or GCC adds a run of them as a tree, which needs too many registers
  return words;
}

I32 dot_bytes(I32 sum, Bytes a, Bytes b) {
  return sum + I32(_mm256_madd_epi16(pair_sums(a, b), _mm256_set1_epi16(1)));
}

I32 dot_bytes(I32 sum, Bytes a0, Bytes b0, Bytes a1, Bytes b1) {
  const __m256i pairs = _mm256_add_epi16(pair_sums(a0, b0), pair_sums(a1, b1));
  return sum + I32(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
}

I32 dot_signed_bytes(I32 sum, Bytes a, Bytes b) {
  return dot_bytes(sum, Bytes(_mm256_abs_epi8(__m256i(a))),
                   Bytes(_mm256_sign_epi8(__m256i(b), __m256i(a))));
}

// Within each 16 bytes, takes pieces of `a` and `b` by turns. `a` gets the first half of those.
template <int kPieceBytes>
LONGSKIM_INLINE void interleave(Bytes& a, Bytes& b) {
  static_assert(kPieceBytes == 4 || kPieceBytes == 8);
  const auto x = __m256i(a), y = __m256i(b);
  a = Bytes(kPieceBytes == 4 ? _mm256_unpacklo_epi32(x, y) : _mm256_unpacklo_epi64(x, y));
  b = Bytes(kPieceBytes == 4 ? _mm256_unpackhi_epi32(x, y) : _mm256_unpackhi_epi64(x, y));
}

Bytes narrow_to_bytes(const I32 (&lanes)[4]) {
  const __m256i mixed =
      _mm256_packs_epi16(_mm256_packs_epi32(__m256i(lanes[0]), __m256i(lanes[1])),
                         _mm256_packs_epi32(__m256i(lanes[2]), __m256i(lanes[3])));
  return Bytes(_mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}

}  // namespace
}  // namespace longskim::cpu
