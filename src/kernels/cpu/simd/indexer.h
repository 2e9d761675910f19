// Scoring index keys. Heads lie across the lanes and each key is broadcast four bytes at a time, so
// keys are read as the plain rows that they are stored as. With few heads, keys lie across the
// lanes.
//
// A head with a negative weight can only lower a score. So those come last, and are worked out only
// for keys that are still above the threshold of the running top-k. Rounding keeps numbers in
// order, so this never changes what is selected.
#pragma once

#include "kernels/cpu/simd/index_keys.h"

namespace longskim::cpu {
namespace {

// Calls body(key, group) for kKeys keys and kGroups groups of heads.
template <int kKeys, int kGroups, class Body>
LONGSKIM_INLINE void for_each_in_tile(const Body& body) {
  LONGSKIM_UNROLL
  for (int r = 0; r < kKeys; ++r) {
    LONGSKIM_UNROLL
    for (int g = 0; g < kGroups; ++g) body(r, g);
  }
}

LONGSKIM_INLINE const Bytes* group_at(const IndexQueries& queries, int64_t group) {
  return reinterpret_cast<const Bytes*>(queries.vectors) + group * (2 + queries.steps);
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
  static LONGSKIM_INLINE void multiply(const IndexQueries& queries, int64_t group,
                                       const uint8_t* const* keys,
                                       F32 (&products)[kKeys][kGroups]) {
    const int64_t steps = queries.steps, pitch = 2 + steps;
    const Bytes* groups = group_at(queries, group);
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

inline int64_t find_above(const float* scores, int64_t count, float threshold, int32_t* found) {
  int64_t total = 0;
  for (int64_t first = 0; first < count; first += 64) {
    const int64_t taken = smaller(64, count - first);
    uint64_t below = 0;
    for (int64_t i = 0; i < taken; i += kLanes) {
      below |= uint64_t{lane_bits(load(scores + first + i) <= threshold)} << i;
    }
    for (uint64_t above = ~below << (64 - taken) >> (64 - taken); above != 0; above &= above - 1) {
      found[total++] = int32_t(first + __builtin_ctzll(above));
    }
  }
  return total;
}

// The scores of a tile of keys, as far as they have come.
struct PartialScores {
  F32 by_lane[kKeyTile];
  float sums[kKeyTile];    // across the lanes
  int32_t live[kKeyTile];  // the keys that can still be selected
  int64_t live_count;
};

// Adds kGroups groups of heads, from `group` on, to the live keys, kKeys at a time.
template <class Keys, int kKeys, int kGroups>
void add_heads(IndexQueries queries, int64_t group, IndexKeys keys, UpcomingKeys upcoming,
               bool sums_lanes, PartialScores& partial) {
  const int64_t count = partial.live_count;
  for (int64_t first = 0; first < count; first += kKeys) {
    const auto key = [&](int r) { return partial.live[smaller(first + r, count - 1)]; };
    const uint8_t* rows[kKeys];
    LONGSKIM_UNROLL
    for (int r = 0; r < kKeys; ++r) rows[r] = keys.rows + key(r) * keys.pitch;
    for (int64_t byte = 0; byte < kKeys * upcoming.pitch; byte += kCacheLine) {
      __builtin_prefetch(upcoming.rows + first * upcoming.pitch + byte);
    }
    F32 products[kKeys][kGroups];
    Keys::multiply(queries, group, rows, products);
    F32 totals[kKeys];
    LONGSKIM_UNROLL
    for (int r = 0; r < kKeys; ++r) totals[r] = group == 0 ? F32{} : partial.by_lane[key(r)];
    for_each_in_tile<kKeys, kGroups>([&](int r, int g) __attribute__((always_inline)) {
      totals[r] = fma(F32(*group_at(queries, group + g)), max(F32{}, products[r][g]), totals[r]);
    });
    LONGSKIM_UNROLL
    for (int r = 0; r < kKeys; ++r) partial.by_lane[key(r)] = totals[r];
    if (!sums_lanes) continue;
    LONGSKIM_UNROLL
    for (int r = 0; r < kKeys; r += 4) {
      const Four sums = sum_each(totals[r], totals[r + 1], totals[r + 2], totals[r + 3]);
      LONGSKIM_UNROLL
      for (int i = 0; i < 4; ++i) partial.sums[key(r + i)] = sums[i];
    }
  }
}

// Adds groups [group, end) to the live keys, and brings their sums up to date.
template <class Keys>
void add_groups(IndexQueries queries, int64_t group, int64_t end, IndexKeys keys,
                UpcomingKeys upcoming, PartialScores& partial) {
  constexpr int kMostGroups = kTileTokens * 2 / 3;  // whose sums fit the registers
  for (; group < end; group += kMostGroups, upcoming = {}) {
    with_count<kMostGroups>(end - group, [&]<int kGroups>() {
      // With few groups, four keys give too few sums to keep the multipliers busy.
      constexpr int kKeys = kGroups <= kMostGroups / 2 ? 2 * kTileRows : kTileRows;
      add_heads<Keys, kKeys, kGroups>(queries, group, keys, upcoming, group + kGroups == end,
                                      partial);
    });
  }
}

template <class Keys>
void score_keys_as(IndexQueries queries, IndexKeys keys, UpcomingKeys upcoming, float threshold,
                   float* scores) {
  constexpr int64_t kHeadsBetweenChecks = 16;
  PartialScores partial;
  for (int64_t key = 0; key < kKeyTile; key += kLanes) {
    store(partial.sums + key, F32{});
    store(partial.live + key, lane_numbers() + int32_t(key));
  }
  partial.live_count = keys.count;

  // So many are added before the next check.
  int64_t heads = __builtin_isnan(threshold) ? queries.heads : queries.raising_heads;
  if (heads == 0) heads = kHeadsBetweenChecks;
  for (int64_t done = 0; partial.live_count > 0; heads += kHeadsBetweenChecks, upcoming = {}) {
    const int64_t end = steps_over(smaller(heads, queries.heads), kLanes);
    add_groups<Keys>(queries, done, end, keys, upcoming, partial);
    done = end;
    for (int64_t key = 0; key < keys.count; key += kLanes) {
      const F32 sums = load(partial.sums + key);
      store(scores + key, keys.scales ? sums * load(keys.scales + key) : sums);
    }
    if (done * kLanes >= queries.heads) return;
    partial.live_count = find_above(scores, keys.count, threshold, partial.live);
  }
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
  const uint8_t* const vectors = queries.vectors;
  const int64_t heads = queries.heads, steps = queries.steps;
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

}  // namespace
}  // namespace longskim::cpu
