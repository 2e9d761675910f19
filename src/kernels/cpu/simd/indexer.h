// Scoring index keys. Heads lie across the lanes and each key is broadcast four bytes at a time, so
// keys are read as the plain rows that they are stored as. With few heads, keys lie across the
// lanes.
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

// Calls body(key, group) for kKeys keys and kGroups groups of heads.
template <int kKeys, int kGroups, class Body>
LONGSKIM_INLINE void for_each_in_tile(const Body& body) {
  LONGSKIM_UNROLL
  for (int r = 0; r < kKeys; ++r) {
    LONGSKIM_UNROLL
    for (int g = 0; g < kGroups; ++g) body(r, g);
  }
}

// Float32 keys, or with I32 sums int8 keys.
template <class Sum>
struct PlainKeys {
  static LONGSKIM_INLINE F32 add(F32 sum, const uint8_t* key, Bytes heads) {
    return fma(splat(load<float>(key)), F32(heads), sum);
  }
  static LONGSKIM_INLINE I32 add(I32 sum, const uint8_t* key, Bytes heads) {
    return dot_bytes(sum, Bytes(I32{} + load<int32_t>(key)), heads);
  }

  // The dot products of a tile.
  template <int kKeys, int kGroups>
  static LONGSKIM_INLINE void multiply(const Bytes* groups, int64_t steps,
                                       const uint8_t* const* keys,
                                       F32 (&products)[kKeys][kGroups]) {
    const int64_t pitch = 2 + steps;
    Sum sums[kKeys][kGroups];
    for_each_in_tile<kKeys, kGroups>([&](int r, int g) __attribute__((always_inline)) {
      sums[r][g] = Sum(groups[g * pitch + 1]);
    });
    for (int64_t step = 0; step < steps; ++step) {
      for_each_in_tile<kKeys, kGroups>([&](int r, int g) __attribute__((always_inline)) {
        sums[r][g] = add(sums[r][g], keys[r] + 4 * step, groups[g * pitch + 2 + step]);
      });
    }
    for_each_in_tile<kKeys, kGroups>([&](int r, int g) __attribute__((always_inline)) {
      products[r][g] = __builtin_convertvector(sums[r][g], F32);
    });
  }
};

// Adds kGroups groups of heads to the scores of kKeys keys.
template <class Keys, int kKeys, int kGroups>
LONGSKIM_INLINE void score_tile(const Bytes* groups, int64_t steps, const uint8_t* const* keys,
                                F32* totals) {
  F32 products[kKeys][kGroups];
  Keys::multiply(groups, steps, keys, products);
  for_each_in_tile<kKeys, kGroups>([&](int r, int g) __attribute__((always_inline)) {
    totals[r] = fma(F32(groups[g * (2 + steps)]), max(F32{}, products[r][g]), totals[r]);
  });
}

template <class Keys, int kKeys, int kMostGroups>
void score_in_tiles(IndexQueries queries, IndexKeys keys, UpcomingKeys upcoming, float* scores) {
  const auto* vectors = reinterpret_cast<const Bytes*>(queries.vectors);
  const int64_t groups = steps_over(queries.heads, kLanes);
  for (int64_t key = 0; key < keys.count; key += kKeys) {
    const uint8_t* rows[kKeys];
    LONGSKIM_UNROLL
    for (int r = 0; r < kKeys; ++r) {
      rows[r] = keys.rows + smaller(key + r, keys.count - 1) * keys.pitch;
    }
    for (int64_t byte = 0; byte < kKeys * upcoming.pitch; byte += kCacheLine) {
      __builtin_prefetch(upcoming.rows + key * upcoming.pitch + byte);
    }
    F32 totals[kKeys] = {};
    for (int64_t group = 0; group < groups; group += kMostGroups) {
      with_count<kMostGroups>(
          groups - group, [&]<int kGroups>() __attribute__((always_inline)) {
            score_tile<Keys, kKeys, kGroups>(vectors + group * (2 + queries.steps), queries.steps,
                                             rows, totals);
          });
      if (kKeys > kTileRows) break;  // they take one pass, and so totals need no registers in it
    }
    LONGSKIM_UNROLL
    for (int r = 0; r < kKeys; r += 4) {
      const Four sums = sum_each(totals[r], totals[r + 1], totals[r + 2], totals[r + 3]);
      store(scores + key + r, keys.scales ? sums * load<Four>(keys.scales + key + r) : sums);
    }
  }
}

template <class Keys>
void score_keys_as(IndexQueries queries, IndexKeys keys, UpcomingKeys upcoming, float* scores) {
  // Where 32 heads are only two vectors, four keys give too few sums to keep the multipliers busy.
  if constexpr (kLanes == 16) {
    if (queries.heads <= 2 * kLanes) {
      return score_in_tiles<Keys, 2 * kTileRows, 2>(queries, keys, upcoming, scores);
    }
  }
  score_in_tiles<Keys, kTileRows, kTileTokens * 2 / 3>(queries, keys, upcoming, scores);
}

inline void turn_keys(const IndexKeys& keys, int64_t steps, uint8_t* turned) {
  const IndexKeys from = keys;  // a store of bytes could change the original
  for (int64_t step = 0; step < steps; ++step, turned += 4 * kKeyTile) {
    LONGSKIM_UNROLL
    for (int64_t key = 0; key < from.count; ++key) {
      store(turned + 4 * key, load<int32_t>(from.rows + key * from.pitch + 4 * step));
    }
  }
}

inline void score_turned_keys(const IndexQueries& queries, const uint8_t* turned,
                              const float* scales, float* scores) {
  constexpr int kVectors = 4;
  const auto [vectors, heads, steps] = queries;
  for (int64_t key = 0; key < kKeyTile; key += kVectors * kLanes) {
    F32 totals[kVectors] = {};
    for (uint64_t head = 0; head < heads; ++head) {
      const uint8_t* lane = vectors + head / kLanes * (2 + steps) * kBytes + head % kLanes * 4;
      I32 sums[kVectors];
      LONGSKIM_UNROLL
      for (I32& sum : sums) sum = I32{} + load<int32_t>(lane + kBytes);
      for (int64_t step = 0; step < steps; ++step) {
        const auto query = Bytes(I32{} + load<int32_t>(lane + (2 + step) * kBytes));
        LONGSKIM_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          const uint8_t* keys = turned + 4 * (step * kKeyTile + key + v * kLanes);
          sums[v] = dot_bytes(sums[v], load<Bytes>(keys), query);
        }
      }
      LONGSKIM_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        totals[v] = fma(splat(load<float>(lane)), max(F32{}, to_float(sums[v])), totals[v]);
      }
    }
    LONGSKIM_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      store(scores + key + v * kLanes, totals[v] * load(scales + key + v * kLanes));
    }
  }
}

inline int64_t find_above(const float* scores, int64_t count, float threshold, int32_t* found) {
  I32 is_below = ~I32{};  // of all, as it is in most tiles of a long search
  for (int64_t first = 0; first < count; first += kLanes)
    is_below &= load(scores + first) <= threshold;
  if (all_set(is_below)) return 0;
  int64_t total = 0;
  for (int64_t first = 0; first < count; first += kLanes) {
    if (all_set(load(scores + first) <= threshold)) continue;
    for (int64_t i = first; i < smaller(first + kLanes, count); ++i) {
      found[total] = int32_t(i);
      total += !(scores[i] <= threshold);
    }
  }
  return total;
}

}  // namespace
}  // namespace longskim::cpu
