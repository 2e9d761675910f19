// What nibbles_by_block.h needs of AVX2.
#pragma once

#include "kernels/cpu/simd/weight_rows.h"

namespace longskim::cpu {
namespace {

constexpr int kRowsAtOnce = 1;

// Turns four vectors of two blocks each into four with a quarter of every block.
LONGSKIM_INLINE void give_each_block_a_lane(Bytes (&vectors)[4]) {
  const auto at = [&](int i) { return __m256i(vectors[i]); };
  const __m256i low[] = {_mm256_unpacklo_epi32(at(0), at(1)), _mm256_unpacklo_epi32(at(2), at(3))};
  const __m256i high[] = {_mm256_unpackhi_epi32(at(0), at(1)), _mm256_unpackhi_epi32(at(2), at(3))};
  vectors[0] = Bytes(_mm256_unpacklo_epi64(low[0], low[1]));
  vectors[1] = Bytes(_mm256_unpackhi_epi64(low[0], low[1]));
  vectors[2] = Bytes(_mm256_unpacklo_epi64(high[0], high[1]));
  vectors[3] = Bytes(_mm256_unpackhi_epi64(high[0], high[1]));
}
constexpr U32 kBlockOfLane = {0, 2, 4, 6, 1, 3, 5, 7};  // after that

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
