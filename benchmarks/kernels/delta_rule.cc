// The delta rule with the heads of Kimi K3 (96) and Kimi Linear (32).
#include <algorithm>
#include <cmath>

#include "bed.h"

namespace longskim {
namespace {

constexpr int64_t kWidth = 128;

void delta_rule(benchmark::State& state) {
  const int64_t heads = state.range(0), rows = state.range(1), cols = heads * kWidth;
  Bed bed;
  const auto unit = [](Random& random) { return random.centered() / std::sqrt(float{kWidth}); };
  const auto fading = [](Random& random) { return std::exp(-0.1F * float(random.unit())); };
  ops::DeltaRule op{.q = bed.random(rows, cols, unit),
                    .k = bed.random(rows, cols, unit),
                    .v = bed.random(rows, cols),
                    .decay = bed.random(rows, cols, fading),
                    .strength = bed.random(rows, heads),
                    .state = {{RowEncoding::kF32, kWidth}, cols},
                    .out = bed.blank(rows, cols)};

  // A state for each layer, so that in decode they come from memory and not from the cache.
  const int64_t layers = std::clamp<int64_t>(8192 / rows, 4, 64);
  const Tensor states = bed.random(layers, cols * kWidth);
  op.batch = bed.batch({.rows = rows, .carries = states.address, .updates_carries = 1});
  std::vector<Op> ops;
  for (int64_t layer = 0; layer < layers; ++layer) {
    op.state.offset = layer * states.pitch;
    ops.emplace_back(op);
  }
  bed.time(state, ops);
  state.SetBytesProcessed(state.iterations() * (5 * rows * op.out.row_bytes() + 2 * states.pitch));
}

BENCHMARK(delta_rule)
    ->ArgNames({"heads", "rows"})
    ->ArgsProduct({{96, 32}, {1, 4, 15, 16, 512, 8192}})
    ->Apply(timed_by_bed);

}  // namespace
}  // namespace longskim
