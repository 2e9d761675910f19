// What block_lanes.h needs of AVX2.
#pragma once

#include "kernels/cpu/simd/weight_rows.h"

namespace longskim::cpu {
namespace {

constexpr int kRowsAtOnce = 1;

// What transpose_fours() makes of four vectors of blocks.
constexpr U32 kBlockOfLane = {0, 2, 4, 6, 1, 3, 5, 7};

// AVX2 has no dot product of bytes. Its 16-bit sums may wrap on the way, but they end within range.
using BlockSums = __m256i;
static_assert(kFp4Block / 2 * kFp4Bias * 127 < 1 << 15);

LONGSKIM_INLINE BlockSums add_products(BlockSums sums, Bytes a, Bytes b) {
  return add_pair_sums(sums, a, b);
}

LONGSKIM_INLINE I32 total_of(BlockSums sums) {
  return I32(_mm256_madd_epi16(sums, _mm256_set1_epi16(1)));
}

// A step's scales, each in its block's lane. A shuffle clears the bytes whose index is 0x80.
LONGSKIM_INLINE F32 scales_by_lane(Fp4Codes /*codes*/, const uint8_t* stored, bool /*is_whole*/) {
  const U32 to_top_byte = kBlockOfLane << 24 | 0x808080U;
  const __m256i eight = _mm256_set1_epi64x(load<int64_t>(stored));
  return F32(U32(_mm256_shuffle_epi8(eight, __m256i(to_top_byte))) >> 1);
}

LONGSKIM_INLINE F32 scales_by_lane(Int4Codes /*codes*/, const uint8_t* stored, bool /*is_whole*/) {
  const U32 to_top_half = kBlockOfLane * 0x02020000U + 0x01008080U;
  const __m256i eight = _mm256_broadcastsi128_si256(load_half(stored));
  return 2 * F32(_mm256_shuffle_epi8(eight, __m256i(to_top_half)));
}

}  // namespace
}  // namespace longskim::cpu
