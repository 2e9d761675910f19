// Cases for ops::Select whose answer is known exactly.
#pragma once

#include <algorithm>
#include <numeric>

#include "base/floats.h"
#include "kernels/rig.h"

namespace longskim {

struct Rows {
  int64_t position, count;
  int64_t first_page = 0;  // of the keys, at which this chunk's sequence starts
};

// Keys, and queries for each row of some chunks over them.
struct Selection {
  Log log;
  int64_t heads, keep;
  std::vector<Rows> chunks;
  Floats keys, queries, head_weights;
  bool aligned = false;
  int64_t block = 1, pool_blocks = 0;  // if so, the keys are chosen from a pool of so many blocks

  int64_t width() const { return log.format.width; }

  struct Range {
    int64_t first, count;
  };

  // For each row.
  std::vector<Range> visible_keys() const {
    std::vector<Range> all;
    for (const Rows& chunk : chunks) {
      for (int64_t row = 0; row < chunk.count; ++row) {
        all.push_back(
            {chunk.first_page * log.rows_per_page, (chunk.position + row + 1) / log.stride});
      }
    }
    return all;
  }

  Ids run(const KernelSet& kernels, int threads, Floats* scores = nullptr) const {
    Rig rig(kernels, threads);
    if (aligned) rig.align_rows();
    const Address pages = rig.pages(log, std::ssize(keys) / width());
    rig.fill(log, pages, keys);
    std::vector<ChunkInfo> infos;
    infos.reserve(chunks.size());
    for (const Rows& chunk : chunks) {
      infos.push_back({.rows = chunk.count,
                       .position = chunk.position,
                       .page_table = pages + chunk.first_page * int64_t{sizeof pages}});
    }
    const Tensor out = rig.blank(std::ssize(visible_keys()), keep, Element::kI32);
    ops::Select op{rig.batch(infos),
                   rig.tensor(queries, heads * width()),
                   rig.tensor(head_weights, heads),
                   log,
                   out,
                   block};
    if (pool_blocks > 0) {
      ops::Select blocks = op;
      op.pool = blocks.out = rig.blank(out.rows, pool_blocks, Element::kI32);
      rig.run(blocks);
    }
    if (scores) op.scores = rig.blank(out.rows, std::ssize(keys) / width());
    rig.run(op);
    if (scores) *scores = rig.read(op.scores);
    return rig.read<int32_t>(out);
  }

  double score(int64_t row, int64_t key) const {
    double total = 0;
    for (int64_t head = row * heads; head < (row + 1) * heads; ++head) {
      const float* query = &queries[head * width()];
      total += head_weights[head] *
               std::max(0.0, std::inner_product(query, query + width(), &keys[key * width()], 0.0));
    }
    return total;
  }

  // Right for values that no format rounds.
  Ids full_sort() const {
    Ids all;
    int64_t row = 0;
    for (const auto [first, count] : visible_keys()) {
      std::vector<std::pair<double, int32_t>> ranked(count);
      for (int32_t key = 0; key < count; ++key) ranked[key] = {-score(row, first + key), key};
      std::ranges::sort(ranked);
      ranked.resize(std::min<size_t>(ranked.size(), keep));
      for (const auto& entry : ranked) all.push_back(entry.second);
      std::sort(all.end() - std::ssize(ranked), all.end());
      all.resize(++row * keep, -1);
    }
    return all;
  }
};

// Runs of whole numbers, each of which reaches `limit`, so that rounding it changes nothing.
inline Floats whole_numbers(Random& random, int64_t runs, int64_t width, int64_t limit) {
  Floats values(runs * width);
  for (float& value : values) value = random.below(2 * limit + 1) - limit;
  for (int64_t run = 0; run < runs; ++run) values[run * width + random.below(width)] = limit;
  return values;
}

// A key that its encoding holds exactly. Keys and FP4 blocks differ in scale.
inline Floats exact_key(Random& random, const RowFormat& format) {
  Floats key = whole_numbers(random, 1, format.width, 127);
  for (int64_t first = 0; format.encoding == RowEncoding::kFp4 && first < format.width;
       first += kFp4Block) {
    const float scale = 1 << random.below(kFp4ScaleSpread + 1);
    for (int64_t i = 0; i < kFp4Block; ++i) key[first + i] = scale * Fp4::decode(random.below(16));
    key[first + random.below(kFp4Block)] = -6 * scale;
  }
  const float scale = 1 << random.below(2);
  for (float& value : key) value *= scale;
  return key;
}

// All arithmetic on these is exact, and most keys are repeated, so ties are many and real.
inline Selection with_tied_scores(Random& random, Selection selection, int64_t distinct_keys) {
  const std::vector<Selection::Range> rows = selection.visible_keys();
  int64_t keys = 0;
  for (const auto [first, count] : rows) keys = std::max(keys, first + count);
  std::vector<Floats> pool;
  while (std::ssize(pool) < distinct_keys) pool.push_back(exact_key(random, selection.log.format));
  for (int64_t i = 0; i < keys; ++i) {
    const Floats& key = pool[random.below(distinct_keys)];
    selection.keys.insert(selection.keys.end(), key.begin(), key.end());
  }
  selection.queries =
      whole_numbers(random, std::ssize(rows) * selection.heads, selection.width(), 63);
  selection.head_weights = whole_numbers(random, std::ssize(rows), selection.heads, 2);
  return selection;
}

// Blocks that span pages and tiles, in pools too small for the best keys, so that the pool shows.
inline void check_pools(const KernelSet& kernels, int64_t depth, Random& random) {
  for (const RowEncoding encoding : {RowEncoding::kF32, RowEncoding::kFp4}) {
    for (const int64_t block : {6, 8}) {
      Selection selection = with_tied_scores(
          random, {{{encoding, 32}, 1, 1, 64}, 2, 40, {{depth, 9}, {30, 20}}}, 300);
      const Ids unrestricted = selection.full_sort();
      selection.block = block;
      selection.pool_blocks = 41;
      EXPECT_EQ(selection.run(kernels, 3), unrestricted) << block;
      selection.pool_blocks = 25;
      const Ids expected = selection.run({"reference", kernels.precision}, 1);
      EXPECT_NE(expected, unrestricted) << block;
      EXPECT_EQ(selection.run(kernels, 3), expected) << block;
    }
  }
}

// Exact as float32 keys and as int8.
inline Selection with_close_scores() {
  // The first head adds nearly 2^24, and the others spell out a number below kKeys. So the scores
  // are neighbours in float32, and all the same in float16.
  constexpr int64_t kKeys = 100'000;
  Selection selection{.heads = 3,
                      .keep = 2048,
                      .chunks = {{kKeys - 1, 1}},
                      .queries = {63, 0, 0, 0, 0, 63, 1, 0, 0, 0, 0, 63},
                      .head_weights = {2048, 1, 128}};
  Ids numbers(kKeys);
  for (int64_t key = 0; key < kKeys; ++key) numbers[key] = key * 7919 % kKeys;
  // The best come first, but the worst that is kept comes last, when it only just beats the rest.
  std::partition(numbers.begin(), numbers.end(), [](int number) { return number > kKeys - 3000; });
  std::swap(*std::ranges::find(numbers, kKeys - selection.keep), numbers.back());
  for (const int number : numbers) {
    for (const int digit : {127, number / 63 % 128, number % 63, number / 63 / 128}) {
      selection.keys.push_back(digit);
    }
  }
  selection.log = {{RowEncoding::kF32, 4}, 1, 1, 4096};
  return selection;
}

}  // namespace longskim
