// Scoring int8 index keys with AVX2, where widening each pair of products is a second
// multiplication. Here a run of four steps is added up in 16 bits, and widened once. That is exact
// for any key while the sizes of the eight query codes that share a sum add up to at most 255, as
// they mostly do. A token's steps are dealt into runs so that they all do, or else it takes the
// general kernel. The integers are the same.
#pragma once

#include "kernels/cpu/simd/indexer.h"

namespace longskim::cpu {
namespace {

constexpr int kRunSteps = 4;

using Words = int16_t __attribute__((vector_size(kBytes)));

// IndexQueries::runs is one of these for each run, each followed by a vector for each group of
// heads: the start of its sums, which takes the keys' bias out again.
struct alignas(kBytes) Run {
  int64_t columns[kRunSteps];  // the first of each step

  static LONGSKIM_INLINE int64_t bytes(const IndexQueries& queries) {
    return kBytes * (1 + steps_over(queries.heads, kLanes));
  }
  LONGSKIM_INLINE Bytes codes(const IndexQueries& queries, int64_t group, int step) const {
    return load<Bytes>(reinterpret_cast<const uint8_t*>(group_at(queries, group) + 2) +
                       columns[step] * kLanes);
  }

  // By how much its sums could overflow, all together.
  int32_t excess(const IndexQueries& queries) const {
    I32 total{};
    for (int64_t group = 0; group * kLanes < queries.heads; ++group) {
      Bytes sizes{};
      for (int i = 0; i < kRunSteps; ++i) {
        sizes += Bytes(_mm256_abs_epi8(__m256i(codes(queries, group, i))));
      }
      const __m256i over =
          _mm256_subs_epu16(pair_sums(sizes, Bytes{} + 1), _mm256_set1_epi16(INT16_MAX / 128));
      total += I32(_mm256_madd_epi16(over, _mm256_set1_epi16(1)));
    }
    return int32_t(sum_lanes(to_float(total)));
  }
};

// Swaps a step of each if that helps `run` and does not harm `other`.
inline bool trade_steps(const IndexQueries& queries, Run& run, Run& other) {
  const int32_t before = run.excess(queries), other_before = other.excess(queries);
  for (int i = 0; i < kRunSteps; ++i) {
    for (int j = 0; j < kRunSteps; ++j) {
      Run mine = run, theirs = other;
      mine.columns[i] = other.columns[j];
      theirs.columns[j] = run.columns[i];
      if (mine.excess(queries) >= before || theirs.excess(queries) > other_before) continue;
      run = mine, other = theirs;
      return true;
    }
  }
  return false;
}

inline bool deal_into_runs(const IndexQueries& queries, uint8_t* runs) {
  if (queries.steps % kRunSteps != 0) return false;
  const int64_t count = queries.steps / kRunSteps;
  const auto run = [&](int64_t i) -> Run& {
    return *reinterpret_cast<Run*>(runs + i * Run::bytes(queries));
  };
  for (int64_t step = 0; step < queries.steps; ++step) {
    run(step / kRunSteps).columns[step % kRunSteps] = 4 * step;
  }
  for (int64_t i = 0; i < count; ++i) {
    while (run(i).excess(queries) > 0) {
      int64_t other = 0;
      while (other < count && (other == i || !trade_steps(queries, run(i), run(other)))) ++other;
      if (other == count) return false;
    }
  }
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t group = 0; group * kLanes < queries.heads; ++group) {
      __m256i bias{};
      for (int step = 0; step < kRunSteps; ++step) {
        bias = add_pair_sums(bias, Bytes{} + uint8_t{kKeyBias}, run(i).codes(queries, group, step));
      }
      store(&run(i) + 1 + group, -Words(bias));
    }
  }
  return true;
}

struct KeysInRuns {
  template <int kKeys, int kGroups>
  static LONGSKIM_INLINE void multiply(const IndexQueries& queries, int64_t group,
                                       const uint8_t* const* keys,
                                       F32 (&products)[kKeys][kGroups]) {
    I32 sums[kKeys][kGroups] = {};
    const uint8_t* next = queries.runs;
    for (int64_t step = 0; step < queries.steps; step += kRunSteps, next += Run::bytes(queries)) {
      const auto* run = reinterpret_cast<const Run*>(next);
      __m256i words[kKeys][kGroups];
      for_each_in_tile<kKeys, kGroups>([&](int r, int g) __attribute__((always_inline)) {
        words[r][g] = load<__m256i>(run + 1 + group + g);
      });
      LONGSKIM_UNROLL
      for (int i = 0; i < kRunSteps; ++i) {
        Bytes codes[kGroups];
        LONGSKIM_UNROLL
        for (int g = 0; g < kGroups; ++g) codes[g] = in_register(run->codes(queries, group + g, i));
        for_each_in_tile<kKeys, kGroups>([&](int r, int g) __attribute__((always_inline)) {
          const auto key = Bytes(I32{} + load<int32_t>(keys[r] + run->columns[i]));
          words[r][g] = add_pair_sums(words[r][g], key, codes[g]);
        });
      }
      for_each_in_tile<kKeys, kGroups>([&](int r, int g) __attribute__((always_inline)) {
        sums[r][g] += I32(_mm256_madd_epi16(words[r][g], _mm256_set1_epi16(1)));
      });
    }
    for_each_in_tile<kKeys, kGroups>([&](int r, int g) __attribute__((always_inline)) {
      products[r][g] = to_float(sums[r][g]);
    });
  }
};

inline void score_int8_keys(IndexQueries queries, IndexKeys keys, UpcomingKeys upcoming,
                            float threshold, float* scores) {
  const auto score = queries.runs ? score_keys_as<KeysInRuns> : score_keys_as<PlainKeys<I32>>;
  score(queries, keys, upcoming, threshold, scores);
}

consteval KernelTable with_int8_keys_in_runs(KernelTable table) {
  table.byte_keys.deal_into_runs = deal_into_runs;
  table.byte_keys.score = score_int8_keys;
  return table;
}

}  // namespace
}  // namespace longskim::cpu
