// Whole slices on a GPU, each against its limit.
//
//   gpu_slices FOLDER [v4] [k31] [offload]
//
// The slices, 16 GB in all, are written into FOLDER unless they are there already.
#include <fmt/core.h>

#include <set>

#include "analysis/bench.h"
#include "analysis/synth.h"
#include "base/machine.h"
#include "kernels/gpu/device.h"
#include "models/presets.h"
#include "traffic.h"

namespace longskim {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kShallow = 4 << 10;
constexpr int64_t kDeep = 1 << 20;
constexpr int64_t kPrefill = 4096;
constexpr const char* kV4 = "deepseek-v4-flash";

// Bytes a second, the best of several copies of 1 GiB.
struct Rates {
  double memory;  // counting bytes read and bytes written
  double bus;     // from pinned memory
};

Rates measure_rates() {
  constexpr int64_t kBytes = 1 << 30;
  const auto device = gpu::cuda_module().open(0, Precision::kFast);
  const Address both = device->allocate(2 * kBytes);
  const Address pinned = device->allocate_pinned(kBytes);
  const auto rate_from = [&](Address source, int copies) {
    double best = 0;
    for (int round = 0; round < 3; ++round) {
      const Stopwatch watch;
      for (int i = 0; i < copies; ++i) device->copy(both, source, kBytes, gpu::Lane::kOps);
      device->wait();
      best = std::max(best, copies * kBytes / watch.seconds());
    }
    return best;
  };
  const Rates rates{2 * rate_from(both + kBytes, 10), rate_from(pinned, 1)};
  device->release(both);
  device->release_pinned(pinned);
  fmt::print("{}, {}: memory {:.0f} GB/s, bus {:.1f} GB/s\n", device->info().name, processor_name(),
             rates.memory / 1e9, rates.bus / 1e9);
  return rates;
}

fs::path slice(const fs::path& parent, const std::string& preset) {
  constexpr int64_t kShardBytes = 256 << 20;  // many, so that all cores write
  fs::path folder = parent / preset;
  if (!fs::exists(folder / kShardIndexName)) {
    synthesize(preset_config(preset, PresetSize::kSlice), 0, folder, kShardBytes);
  }
  return folder;
}

Traffic traffic_at(const fs::path& folder, int64_t depth) {
  return decode_traffic(*make_model(read_model_config(folder), Precision::kFast), depth);
}

void print_stages(const char* label, const StageTimes& stages, double factor) {
  fmt::print("    {}:", label);
  for (size_t i = 0; i < kStageNames.size(); ++i) {
    if (stages.seconds[i] > 0) fmt::print(" {} {:.1f}", kStageNames[i], factor * stages.seconds[i]);
  }
  fmt::print("\n");
}

// The first depth is run twice, and counts only the second time, when the libraries are loaded.
std::vector<BenchRow> timed_rows(const fs::path& folder, const EngineOptions& engine,
                                 BenchOptions options) {
  options.depths.insert(options.depths.begin(), options.depths[0]);
  BenchReport report = run_bench(folder, engine, options);
  report.rows.erase(report.rows.begin());
  fmt::print("{} on {}\n", folder.filename().string(), report.kernels);
  for (const BenchRow& row : report.rows) {
    fmt::print("  depth {}: prefill {:.0f} tokens/s, decode {:.1f} tokens/s\n", row.depth,
               row.prefill.tokens_per_s(), row.decode.tokens_per_s());
    print_stages("prefill, ms", row.prefill.stages, 1e3);
    print_stages("decode, µs a token", row.decode.stages, 1e6 / options.decode);
  }
  return report.rows;
}

EngineOptions on_gpu() {
  EngineOptions options;
  options.device = DeviceChoice::kCuda;
  options.step.rows = kPrefill;
  return options;
}

void all_on_gpu(const fs::path& folder, const Rates& rates) {
  const auto rows = timed_rows(folder, on_gpu(), {{kShallow, kDeep}, kPrefill, /*decode=*/256});
  for (const BenchRow& row : rows) {
    const Traffic traffic = traffic_at(folder, row.depth);
    const double bytes = traffic.weights + traffic.state;
    fmt::print("  decode at {} ÷ its limit ({:.0f} MB a token): {:.2f}\n", row.depth, bytes / 1e6,
               row.decode.tokens_per_s() * bytes / rates.memory);
  }
  fmt::print("  decode at 1M ÷ at 4K: {:.2f}\n",
             rows[1].decode.tokens_per_s() / rows[0].decode.tokens_per_s());
}

void experts_in_ram(const fs::path& folder, const Rates& rates) {
  constexpr int64_t kDecode = 128;
  EngineOptions split = on_gpu();
  split.context = 4 * kShallow;
  split.gpu_memory = int64_t{3} << 30;
  const BenchRow both = timed_rows(folder, split, {{kShallow}, kPrefill, kDecode})[0];
  const BenchRow alone = timed_rows(folder, {}, {{kShallow}, 0, kDecode})[0];
  const double most_tokens_per_s = kPrefill * rates.bus / traffic_at(folder, 0).all_experts;
  fmt::print("  decode ÷ the CPU's alone: {:.2f}\n  prefill ÷ the bus's limit: {:.2f}\n",
             both.decode.tokens_per_s() / alone.decode.tokens_per_s(),
             both.prefill.tokens_per_s() / most_tokens_per_s);
}

constexpr const char* kUsage = "usage: gpu_slices FOLDER [v4] [k31] [offload]";

void run_cases(const fs::path& parent, const std::set<std::string>& cases) {
  for (const std::string& name : cases) {
    if (name != "v4" && name != "k31" && name != "offload") {
      throw BadInput("there is no case named {}; {}", name, kUsage);
    }
  }
  const Rates rates = measure_rates();
  const auto wanted = [&](const char* name) { return cases.empty() || cases.contains(name); };
  if (wanted("v4")) all_on_gpu(slice(parent, kV4), rates);
  if (wanted("k31")) all_on_gpu(slice(parent, "kimi-k3.1-pro"), rates);
  if (wanted("offload")) experts_in_ram(slice(parent, kV4), rates);
}

}  // namespace
}  // namespace longskim

int main(int argc, char** argv) try {
  if (argc < 2) throw longskim::BadInput("{}", longskim::kUsage);
  setlinebuf(stdout);
  longskim::run_cases(argv[1], {argv + 2, argv + argc});
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
