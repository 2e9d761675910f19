// Attention at the models' real shapes. The arguments are the rows of a step and their depth.
#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "bed.h"

namespace longskim {
namespace {

constexpr int64_t kPageTokens = 256;

struct Layer {
  RowFormat format;
  int64_t heads;
  int64_t value_width = format.width;
  int64_t log_heads = 1;  // with more, values have a log of their own
  int64_t stride = 1;
  int64_t keep = 0;  // 0 for no selection
  int64_t window = 0;
};

Tensor random_selection(Bed& bed, int64_t rows, int64_t keep, int64_t visible) {
  std::vector<int32_t> ids(rows * keep);
  for (auto row = ids.begin(); row != ids.end(); row += keep) {
    std::generate_n(row, keep, [&] { return bed.generator().below(visible - keep + 1); });
    std::sort(row, row + keep);
    for (int32_t i = 0; i < keep; ++i) row[i] += i;  // no two alike
  }
  return bed.tensor(ids, keep, Element::kI32);
}

void attend(benchmark::State& state, const Layer& layer) {
  const int64_t rows = state.range(0), depth = state.range(1);
  const int64_t width = layer.format.width, row_bytes = encoded_bytes(layer.format);
  const int64_t logs = layer.log_heads > 1 ? 2 : 1;
  Bed bed;
  ops::Attend op{.queries = bed.random(rows, layer.heads * width),
                 .out = bed.blank(rows, layer.heads * layer.value_width),
                 .heads = layer.heads,
                 .scale = 1 / std::sqrt(static_cast<float>(width))};
  op.keys = op.values = {layer.format, layer.log_heads, layer.stride, kPageTokens / layer.stride};
  op.values.offset = (logs - 1) * layer.log_heads * op.keys.rows_per_page * row_bytes;
  Log both = op.keys;
  both.heads *= logs;
  ChunkInfo chunk{.rows = rows, .position = depth};
  if (layer.window > 0) {
    const RowFormat format{RowEncoding::kBf16, width};
    const Tensor recent = bed.blank(layer.window + rows, encoded_bytes(format), Element::kByte);
    bed.backend().submit(ops::Encode{bed.random(recent.rows, width), format, recent});
    op.window = {{format, layer.window}, recent.row_range(layer.window, rows)};
    chunk.carries = recent.address;
  }

  // A decoding step finds none of its rows in the cache, so the ops take turns with several logs.
  const int64_t log_rows = (depth + rows) / layer.stride;
  const int64_t log_bytes = log_rows * both.heads * row_bytes;
  std::vector<Batch> batches(rows > 8 ? 1 : std::min<int64_t>(ceil_div(128 << 20, log_bytes), 32));
  for (Batch& batch : batches) {
    chunk.page_table = bed.random_log(both, log_rows);
    batch = bed.batch(chunk);
  }
  std::vector<Op> ops;
  for (size_t i = 0; i < (rows > 8 ? 2 : 96); ++i) {
    op.batch = batches[i % batches.size()];
    if (layer.keep > 0) {
      op.selection = random_selection(bed, rows, layer.keep, depth / layer.stride);
    }
    ops.emplace_back(op);
  }
  bed.time(state, ops);

  const int64_t keys = layer.keep > 0 ? layer.keep : (depth + rows / 2) / layer.stride;
  const auto rate = [](double amount) {
    return benchmark::Counter(amount, benchmark::Counter::kIsIterationInvariantRate);
  };
  state.counters["FLOP"] =
      rate(2.0 * rows * layer.heads * (keys + layer.window) * (width + layer.value_width));
  if (rows == 1) state.counters["bytes"] = rate(keys * both.heads * row_bytes);
}

constexpr RowFormat kKimi{RowEncoding::kBf16, 576};
constexpr RowFormat kDeepSeek{RowEncoding::kFp8, 512, 64};
constexpr int64_t kK = 1 << 10, kM = 1 << 20;

BENCHMARK_CAPTURE(attend, sparse_64_heads, {kKimi, 64, 512, 1, 1, 2048})
    ->Args({4096, 128 * kK})
    ->Apply(timed_by_bed);
BENCHMARK_CAPTURE(attend, k3_1, {kKimi, 96, 512, 1, 1, 2048})
    ->ArgsProduct({{1, 4, 8, 512}, {128 * kK}})
    ->Apply(timed_by_bed);
BENCHMARK_CAPTURE(attend, k3, {kKimi, 96, 512})
    ->Args({1, 4 * kK})
    ->Args({1, kM})
    ->Args({512, 32 * kK})
    ->Apply(timed_by_bed);
BENCHMARK_CAPTURE(attend, kimi_linear, {kKimi, 32, 512})
    ->Args({1, 4 * kK})
    ->Args({1, kM})
    ->Apply(timed_by_bed);
BENCHMARK_CAPTURE(attend, v4_flash_sparse, {kDeepSeek, 64, 512, 1, 4, 512, 128})
    ->ArgsProduct({{1, 4, 8, 2048}, {kM}})
    ->Apply(timed_by_bed);
BENCHMARK_CAPTURE(attend, v4_pro_sparse, {kDeepSeek, 128, 512, 1, 4, 1024, 128})
    ->Args({1, kM})
    ->Apply(timed_by_bed);
BENCHMARK_CAPTURE(attend, v4_flash_dense, {kDeepSeek, 64, 512, 1, 128, 0, 128})
    ->Args({1, 4 * kK})
    ->Args({1, kM})
    ->Args({512, kM})
    ->Apply(timed_by_bed);
BENCHMARK_CAPTURE(attend, llama, {{RowEncoding::kBf16, 64}, 32, 64, 8})
    ->ArgsProduct({{1, 2048}, {32 * kK}})
    ->Apply(timed_by_bed);
BENCHMARK_CAPTURE(attend, qwen3, {{RowEncoding::kBf16, 128}, 16, 128, 8})
    ->Args({1, 4 * kK})
    ->ArgsProduct({{1, 2048}, {32 * kK}})
    ->Apply(timed_by_bed);

}  // namespace
}  // namespace longskim
