// Scoring FP4 index keys with AVX2, which has no dot product of bytes: widening the 16-bit sums is
// a second multiplication. FP4's values are small enough to add up a whole block before widening,
// and that step applies the block's scale too. The integers are those of the general kernel.
//
// Queries are the unsigned side here. An unpacked key is its signed codes, then for each block a
// pair of 16-bit factors, then the int32 that takes the queries' bias out again.
#pragma once

#include "kernels/cpu/simd/indexer.h"

namespace longskim::cpu {
namespace {

constexpr int kQueryBias = 64;

inline void unpack_small_keys(const RowFormat& format, const IndexKeys& shared, uint8_t* rows,
                              int64_t pitch, float* scales) {
  const IndexKeys stored = shared;  // a store of bytes could change the original
  const int64_t width = format.width;
  const int64_t blocks = width / kFp4Block;
  for (int64_t key = 0; key < stored.count; ++key, rows += pitch) {
    const uint8_t* row = stored.rows + key * stored.pitch;
    const Fp4KeyScales row_scales(row, width);
    I32 sums{};
    for (int64_t block = 0; block < blocks; ++block) {
      const auto pairs = U32(_mm256_broadcastsi128_si256(load_half(row + block * kFp4Block / 2)));
      const Bytes codes =
          look_up(kBiasedFp4 - kFp4Bias, Bytes(pairs >> U32{0, 0, 0, 0, 4, 4, 4, 4}) & 15);
      const int32_t factors = 0x10001 << row_scales.shift(block);
      store(rows + block * kFp4Block, codes);
      store(rows + width + 4 * block, factors);
      sums += I32(
          _mm256_madd_epi16(pair_sums(Bytes{} + kQueryBias, codes), _mm256_set1_epi32(factors)));
    }
    store(rows + width + 4 * blocks, -int32_t(sum_lanes(to_float(sums))));
    scales[key] = row_scales.unit();
  }
}

struct SmallKeys {
  template <int kKeys, int kGroups>
  static LONGSKIM_INLINE void multiply(const IndexQueries& queries, int64_t group,
                                       const uint8_t* const* keys,
                                       F32 (&products)[kKeys][kGroups]) {
    constexpr int kBlockSteps = kFp4Block / 4;
    static_assert(2 * kBlockSteps * kFp4Bias * 2 * kQueryBias < 1 << 15);
    const int64_t steps = queries.steps, blocks = steps / kBlockSteps;
    const Bytes* groups = group_at(queries, group);
    I32 sums[kKeys][kGroups];
    for_each_in_tile<kKeys, kGroups>([&](int r, int g) __attribute__((always_inline)) {
      sums[r][g] = I32{} + load<int32_t>(keys[r] + 4 * (steps + blocks));
    });
    for (int64_t block = 0; block < blocks; ++block) {
      __m256i words[kKeys][kGroups] = {};
      LONGSKIM_UNROLL
      for (int i = 0; i < kBlockSteps; ++i) {
        const int64_t step = block * kBlockSteps + i;
        for_each_in_tile<kKeys, kGroups>([&](int r, int g) __attribute__((always_inline)) {
          const auto key = Bytes(I32{} + load<int32_t>(keys[r] + 4 * step));
          words[r][g] = add_pair_sums(words[r][g], groups[g * (2 + steps) + 2 + step], key);
        });
      }
      for_each_in_tile<kKeys, kGroups>([&](int r, int g) __attribute__((always_inline)) {
        const __m256i factors = _mm256_set1_epi32(load<int32_t>(keys[r] + 4 * (steps + block)));
        sums[r][g] += I32(_mm256_madd_epi16(words[r][g], factors));
      });
    }
    for_each_in_tile<kKeys, kGroups>([&](int r, int g) __attribute__((always_inline)) {
      products[r][g] = to_float(sums[r][g]);
    });
  }
};

consteval KernelTable with_small_fp4_keys(KernelTable table) {
  table.fp4_keys = {.query_bias = kQueryBias,
                    .unpacks_factors = true,
                    .unpack = unpack_small_keys,
                    .score = score_keys_as<SmallKeys>};
  return table;
}

}  // namespace
}  // namespace longskim::cpu
