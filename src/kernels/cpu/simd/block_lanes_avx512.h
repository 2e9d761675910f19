// What nibbles_by_block.h needs of AVX-512.
#pragma once

#include "kernels/cpu/simd/weight_rows.h"

namespace longskim::cpu {
namespace {

constexpr int kRowsAtOnce = 2;

// Turns four vectors of four blocks each into four with a quarter of every block.
LONGSKIM_INLINE void give_each_block_a_lane(Bytes (&vectors)[4]) {
  const auto at = [&](int i) { return __m512i(vectors[i]); };
  const __m512i low[] = {_mm512_unpacklo_epi32(at(0), at(1)), _mm512_unpacklo_epi32(at(2), at(3))};
  const __m512i high[] = {_mm512_unpackhi_epi32(at(0), at(1)), _mm512_unpackhi_epi32(at(2), at(3))};
  vectors[0] = Bytes(_mm512_unpacklo_epi64(low[0], low[1]));
  vectors[1] = Bytes(_mm512_unpackhi_epi64(low[0], low[1]));
  vectors[2] = Bytes(_mm512_unpacklo_epi64(high[0], high[1]));
  vectors[3] = Bytes(_mm512_unpackhi_epi64(high[0], high[1]));
}
constexpr U32 kBlockOfLane = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};  // after that

using BlockSums = I32;

LONGSKIM_INLINE BlockSums add_products(BlockSums sums, Bytes a, Bytes b) {
  return dot_bytes(sums, a, b);
}

LONGSKIM_INLINE I32 total_of(BlockSums sums) { return sums; }

// A step's scales, each in its block's lane. A shuffle clears the bytes whose index is 0x80.
LONGSKIM_INLINE F32 scales_by_lane(Fp4Codes /*codes*/, const uint8_t* stored, bool is_whole) {
  const auto exponents = Sixteen(_mm_maskz_loadu_epi8(is_whole ? 0xFFFF : 0xFF, stored));
  return F32(U32(look_up(exponents, Bytes(kBlockOfLane << 24 | 0x808080U))) >> 1);
}

LONGSKIM_INLINE F32 scales_by_lane(Int4Codes /*codes*/, const uint8_t* stored, bool is_whole) {
  const __m512i in_order = _mm512_maskz_loadu_epi16(is_whole ? 0xFFFF : 0xFF, stored);
  return 2 * F32(_mm512_maskz_permutexvar_epi16(0xAAAAAAAA, __m512i(kBlockOfLane << 16), in_order));
}

}  // namespace
}  // namespace longskim::cpu
