// Products with weights, at the shapes of DeepSeek V4 Flash and Kimi K3.1. Each op waits for the
// one before, and reads weights that the cache no longer holds.
#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "bed.h"

namespace longskim {
namespace {

constexpr int64_t kLeastBytes = 160 << 20;

struct Shape {
  const char* name;
  Storage storage;
  int64_t rows, cols;  // of each group or expert
  int64_t groups = 1;
  bool keep_float32 = false;
  bool transposed = false;
  int64_t experts = 0, chosen = 0;

  StoredMatrix matrix() const {
    StoredMatrix matrix{storage, groups * rows, cols};
    if (storage == Storage::kInt8) {
      matrix.scale_storage = Storage::kF32;
      matrix.block = {1, kInt8Block};
    }
    return matrix;
  }
  int64_t bytes() const { return stored_bytes(matrix()); }
};

constexpr Storage kF32 = Storage::kF32, kBf16 = Storage::kBf16, kFp8 = Storage::kFp8;

constexpr Shape experts(const char* name, int64_t rows, int64_t cols, int64_t count,
                        int64_t chosen) {
  return {name, Storage::kFp4, rows, cols, 1, false, false, count, chosen};
}

constexpr Shape kShapes[] = {{"v4/query_down", kFp8, 1024, 4096},
                             {"v4/query_up", kFp8, 32768, 1024},
                             {"v4/key", kFp8, 512, 4096},
                             {"v4/index_query", kFp8, 8192, 1024},
                             {"v4/output_down", kFp8, 1024, 4096, 8},
                             {"v4/output_up", kFp8, 4096, 8192},
                             {"v4/shared_up", kFp8, 2048, 4096},
                             {"v4/shared_down", kFp8, 4096, 2048},
                             {"v4/compressor", kBf16, 1024, 4096, 1, true},
                             {"v4/router", kBf16, 256, 4096, 1, true},
                             {"v4/stream_gates", kF32, 24, 16384, 1, true},
                             experts("v4/experts_up", 2048, 4096, 256, 6),
                             experts("v4/experts_down", 4096, 2048, 256, 6),
                             {"k3/query", kBf16, 12288, 7168},
                             {"k3/query_in_int8", Storage::kInt8, 12288, 7168},
                             {"k3/output", kBf16, 7168, 12288},
                             {"k3/decay_down", kBf16, 128, 7168},
                             {"k3/decay_up", kBf16, 12288, 128},
                             {"k3/strength", kBf16, 96, 7168},
                             {"k3/block_score", kBf16, 1, 7168, 1, true},
                             {"k3/shared_up", kBf16, 6144, 7168},
                             {"k3/to_latent", kBf16, 3584, 7168},
                             {"k3/expand", kBf16, 128, 512, 96},
                             {"k3/absorb", kBf16, 128, 512, 96, false, true},
                             experts("k3/experts_up", 3072, 3584, 128, 16),
                             experts("k3/experts_down", 3584, 3072, 128, 16)};

// Copies of one matrix, with consecutive ids. The bytes are finite in every storage.
WeightBank place_copies(Bed& bed, const Shape& shape, int64_t count) {
  static std::vector<uint32_t> words;
  StoredMatrix matrix = shape.matrix();
  const size_t drawn = words.size();
  words.resize(std::max<size_t>(drawn, shape.bytes() / 4));
  for (size_t i = drawn; i < words.size(); ++i) words[i] = bed.generator().bits() & 0xBFF7BFF7;
  const std::vector<uint8_t> scales(storage_bytes(matrix.scale_storage, scale_count(matrix)),
                                    matrix.scale_storage == Storage::kE8m0 ? 121 : 0x3C);
  for (int32_t id = 0; id < count; ++id) {
    matrix.values = bed.keep(std::as_bytes(std::span(words)).first(shape.bytes() - scales.size()));
    if (!scales.empty()) matrix.scales = bed.keep(std::as_bytes(std::span(scales)));
    bed.backend().place(id, matrix, WeightUse::kMatrix);
  }
  return {{0, matrix.rows, matrix.cols}, static_cast<int32_t>(count)};
}

void report(benchmark::State& state, double bytes, double products) {
  constexpr auto kRate = benchmark::Counter::kIsIterationInvariantRate;
  state.counters["GB"] = {bytes / 1e9, kRate};
  state.counters["TFLOP"] = {2 * products / 1e12, kRate};
}

int64_t ops_in_a_round(int64_t tokens) { return tokens > 32 ? 8 : 80; }

void dense(benchmark::State& state, const Shape& shape, int64_t tokens) {
  Bed bed;
  const int64_t count = ops_in_a_round(tokens);
  const WeightBank copies =
      place_copies(bed, shape, std::min(ceil_div(kLeastBytes, shape.bytes()), count));
  const Tensor x = bed.random(tokens, shape.groups * (shape.transposed ? shape.rows : shape.cols));
  const Tensor out = bed.blank(tokens, shape.groups * (shape.transposed ? shape.cols : shape.rows));
  std::vector<Op> ops;
  for (Weight weight = copies.first; std::ssize(ops) < count;
       weight.id = (weight.id + 1) % copies.count) {
    if (shape.transposed) {
      ops.emplace_back(ops::MatmulTransposed{weight, x, out, shape.groups, shape.rows, shape.rows});
    } else {
      ops.emplace_back(
          ops::Matmul{weight, x, out, shape.groups, shape.rows, 0, shape.keep_float32});
    }
  }
  bed.time(state, ops);
  report(state, shape.bytes(), tokens * shape.groups * shape.rows * shape.cols);
}

void routed(benchmark::State& state, const Shape& shape, int64_t tokens) {
  Bed bed;
  const WeightBank bank = place_copies(bed, shape, shape.experts);
  const Tensor x = bed.random(tokens, shape.cols);
  const Tensor out = bed.blank(tokens * shape.chosen, shape.rows);
  std::vector<int32_t> deck(shape.experts);
  std::iota(deck.begin(), deck.end(), 0);
  std::vector<Op> ops;
  double experts_read = 0;
  while (std::ssize(ops) < ops_in_a_round(tokens)) {
    std::vector<int32_t> choices;
    std::vector<bool> read(shape.experts);
    for (int64_t i = 0; i < tokens * shape.chosen; ++i) {
      const int64_t place = i % shape.chosen;
      std::swap(deck[place], deck[place + bed.generator().below(shape.experts - place)]);
      choices.push_back(deck[place]);
      read[deck[place]] = true;
    }
    experts_read += std::ranges::count(read, true);
    ops.emplace_back(
        ops::ExpertMatmul{bank, bed.tensor(choices, shape.chosen, Element::kI32), x, out});
  }
  bed.time(state, ops);
  report(state, experts_read / std::ssize(ops) * shape.bytes(), out.rows * shape.rows * shape.cols);
}

const bool kRegistered = [] {
  // One multiplication for every four bytes costs nothing, so this is the memory's own speed.
  benchmark::RegisterBenchmark("read_1GB", dense, Shape{"", kF32, 16384, 16384}, 1)
      ->Apply(timed_by_bed);
  for (const int64_t tokens : {1, 2, 4, 8, 512, 4096}) {
    for (const Shape& shape : kShapes) {
      // Only the CPU has int8, and other loops for two tokens and for four.
      if (!kIsOnCpu && (shape.storage == Storage::kInt8 || tokens == 2 || tokens == 4)) continue;
      benchmark::RegisterBenchmark(fmt::format("matmul/{}/{}", tokens, shape.name).c_str(),
                                   shape.experts > 0 ? routed : dense, shape, tokens)
          ->Apply(timed_by_bed);
    }
  }
  return true;
}();

}  // namespace
}  // namespace longskim
