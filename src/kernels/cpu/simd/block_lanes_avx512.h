// What block_lanes.h needs of AVX-512.
#pragma once

#include "kernels/cpu/simd/weight_rows.h"

namespace longskim::cpu {
namespace {

constexpr int kRowsAtOnce = 2;

// What transpose_fours() makes of four vectors of blocks.
constexpr U32 kBlockOfLane = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};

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
