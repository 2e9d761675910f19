// Score-and-select, for the last rows of a context of `depth` tokens.
#include <cmath>

#include "bed.h"

namespace longskim {
namespace {

struct Indexer {
  Log keys;
  int64_t heads, keep;
  bool weights_are_positive = false;  // then the CPU needs every head of every key
};

constexpr int64_t kKeyWidth = 128;
constexpr Indexer kKimiIndexer{{{RowEncoding::kInt8, kKeyWidth}, 1, 1, 256}, 32, 2048};
constexpr Indexer kV4{{{RowEncoding::kFp4, kKeyWidth}, 1, 4, 64}, 64, 512};

// With AVX2, evenly spread queries would take a slower kernel than real ones.
ops::Select select_over(Bed& bed, const Indexer& indexer, const Batch& batch) {
  const int64_t rows = batch.chunk_of_row.rows;
  const auto weight = [&](Random& random) {
    return indexer.weights_are_positive ? std::abs(random.centered()) : random.centered();
  };
  return {batch, bed.random(rows, indexer.heads * kKeyWidth, &Random::bell_shaped),
          bed.random(rows, indexer.heads, weight), indexer.keys,
          bed.blank(rows, indexer.keep, Element::kI32)};
}

void select_prefill(benchmark::State& state, const Indexer& indexer) {
  const int64_t rows = state.range(0);
  const int64_t depth = state.range(1);
  Bed bed;
  const Address pages = bed.random_log(indexer.keys, depth / indexer.keys.stride);
  const Batch batch = bed.batch({.rows = rows, .position = depth - rows, .page_table = pages});
  bed.time(state, {select_over(bed, indexer, batch)});
  const int64_t pairs = rows * (depth - rows / 2) / indexer.keys.stride * indexer.heads;
  state.counters["TOP/s"] = {2e-12 * kKeyWidth * pairs,
                             benchmark::Counter::kIsIterationInvariantRate};
}

// `rows` rows of each sequence. Steps take turns over enough logs that deep ones leave the cache.
void select_decode(benchmark::State& state, const Indexer& indexer) {
  constexpr int kLogs = 8;
  constexpr int kSteps = 32;
  const int64_t sequences = state.range(0);
  const int64_t rows = state.range(1);
  const int64_t depth = state.range(2);
  const int64_t keys = depth / indexer.keys.stride;
  Bed bed;
  const Address pages = bed.random_log(indexer.keys, kLogs * keys);
  const int64_t table_bytes = keys / indexer.keys.rows_per_page * int64_t{sizeof pages};

  std::vector<Op> steps;
  for (int step = 0; step < kSteps; ++step) {
    std::vector<ChunkInfo> chunks;
    std::vector<int32_t> chunk_of_row;
    for (int32_t chunk = 0; chunk < sequences; ++chunk) {
      chunks.push_back({.first_row = chunk * rows,
                        .rows = rows,
                        .position = depth - rows,
                        .page_table = pages + (step + chunk) % kLogs * table_bytes});
      chunk_of_row.insert(chunk_of_row.end(), rows, chunk);
    }
    const Batch batch{bed.tensor(chunks, sizeof(ChunkInfo), Element::kByte),
                      bed.tensor(chunk_of_row, 1, Element::kI32)};
    // All write the same output, so none overlap.
    ops::Select op =
        steps.empty() ? select_over(bed, indexer, batch) : std::get<ops::Select>(steps.front());
    op.batch = batch;
    steps.emplace_back(op);
  }
  bed.time(state, steps);
  state.counters["GB/s"] = {1e-9 * sequences * keys * encoded_bytes(indexer.keys.format),
                            benchmark::Counter::kIsIterationInvariantRate};
}

void prefill_sizes(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgNames({"rows", "depth"})->Args({4096, 128 << 10});
  benchmark->ArgsProduct({{512}, {8 << 10, 128 << 10, 1 << 20}})->Apply(timed_by_bed);
}

void decode_sizes(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgNames({"sequences", "rows", "depth"})->Args({1, 1, 128 << 10});
  benchmark->ArgsProduct({{1}, {1, 4}, {4 << 10, 1 << 20}})
      ->Args({8, 1, 1 << 20})
      ->Apply(timed_by_bed);
}

BENCHMARK_CAPTURE(select_prefill, kimi, kKimiIndexer)->Apply(prefill_sizes);
BENCHMARK_CAPTURE(select_prefill, v4, kV4)->Apply(prefill_sizes);
BENCHMARK_CAPTURE(select_prefill, kimi_positive, Indexer{kKimiIndexer.keys, 32, 2048, true})
    ->Apply(prefill_sizes);
BENCHMARK_CAPTURE(select_prefill, v4_positive, Indexer{kV4.keys, 64, 512, true})
    ->Apply(prefill_sizes);
BENCHMARK_CAPTURE(select_decode, kimi, kKimiIndexer)->Apply(decode_sizes);
BENCHMARK_CAPTURE(select_decode, v4, kV4)->Apply(decode_sizes);

}  // namespace
}  // namespace longskim
