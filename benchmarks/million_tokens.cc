// Really prefills a tiny preset's whole context, which `bench` only fills with random rows.
//
//     million_tokens PRESET [TOKENS [KERNELS]]
//
// Exits 1 unless it stays within the plan's memory, agrees with the reference kernels at each
// doubling of the depth, and then decodes as fast as `bench` says.
#include <sys/resource.h>

#include <bit>
#include <cmath>

#include "analysis/bench.h"
#include "analysis/plan/plan.h"
#include "analysis/synth.h"
#include "base/random.h"
#include "base/temp_folder.h"
#include "base/units.h"
#include "choices.h"
#include "models/presets.h"

namespace longskim {
namespace {

constexpr int64_t kChunk = 256;
constexpr int64_t kSampledRows = 8;
constexpr int64_t kDecodeSteps = 64;
constexpr int kRounds = 7;

// Each set of kernels rounds inputs in its own way, which also decides between near ties.
// avx512-bf16 rounds them more coarsely than the reference, and exceeds these limits.
constexpr double kMostLogitError = 0.05;
constexpr double kMostChangedKeys = 0.05;
constexpr double kMostSpeedError = 0.25;

bool agrees(Engine& tuned, Engine& reference, const Sequence& sequence,
            std::span<const TokenId> next) {
  Sequence first = sequence.fork(), second = sequence.fork();
  ChoiceComparison choices(/*imposes=*/true);
  choices.run_first(tuned, {&first, next, kSampledRows});
  choices.run_second(reference, {&second, next, kSampledRows});
  double largest = 0;
  for (int64_t row = 0; row < kSampledRows; ++row) {
    const std::span<const float> expected = reference.runner().logits(row);
    for (size_t id = 0; const float logit : tuned.runner().logits(row)) {
      const double error = std::abs(logit - expected[id++]);
      largest = std::isnan(error) ? INFINITY : std::max(largest, error);
    }
  }
  fmt::print("at {:>9}: logits within {:.1e}; {} of {} selected keys differ\n",
             format_count(sequence.position()), largest, choices.keys.changed, choices.keys.chosen);
  std::fflush(stdout);
  return largest <= kMostLogitError && choices.keys.share() <= kMostChangedKeys;
}

double decode_tokens_per_s(Engine& engine, Sequence sequence, std::span<const TokenId> tokens) {
  const Stopwatch watch;
  for (const TokenId& token : tokens) {
    const Chunk chunk{&sequence, {&token, 1}, 1};
    engine.runner().forward({&chunk, 1});
    engine.runner().commit();
  }
  return std::ssize(tokens) / watch.seconds();
}

bool fits_the_plan(const std::filesystem::path& folder, const EngineOptions& options) {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const int64_t peak = 1024 * usage.ru_maxrss;
  const NamedConfig model = find_config(folder.string());
  const int64_t planned = make_plans({&model, 1}, {options})[0].housing.peak();
  fmt::print("peak memory: {}, of {} planned\n", format_bytes(peak), format_bytes(planned));
  return peak <= planned;
}

bool measure(const std::string& preset, int64_t length, const std::string& kernels) {
  const TempFolder folder;
  synthesize(preset_config(preset, PresetSize::kTiny), 0, folder.path());
  const EngineOptions options{
      .kernels = kernels, .context = length, .step = {kChunk, kSampledRows}};
  Engine engine(folder.path(), options);
  Engine reference(
      folder.path(),
      {.kernels = "reference", .context = length, .step = {kSampledRows, kSampledRows}});
  Random random(1);
  std::vector<TokenId> tokens(kChunk);
  Sequence sequence = engine.new_sequence();
  std::optional<Sequence> near_the_end;
  bool holds = true;
  const Stopwatch watch;
  while (sequence.position() < length) {
    for (TokenId& token : tokens) token = random.below(engine.model().vocabulary());
    const int64_t depth = sequence.position();
    if (depth == length - kChunk) near_the_end = sequence.fork();
    if (near_the_end || (depth >= 4096 && std::has_single_bit(static_cast<uint64_t>(depth)))) {
      holds &= agrees(engine, reference, sequence, std::span(tokens).first(kSampledRows));
    }
    const Chunk chunk{&sequence, tokens, 1};
    engine.runner().forward({&chunk, 1});
    engine.runner().commit();
  }
  fmt::print("{} tokens in {} ({})\n", format_count(length), format_duration(watch.seconds()),
             engine.description());
  holds &= fits_the_plan(folder.path(), options);

  std::vector<double> ratios;
  while (ratios.size() < kRounds) {
    const BenchReport filled =
        run_bench(folder.path(), options, {{length - kChunk}, 0, kDecodeSteps});
    ratios.push_back(
        decode_tokens_per_s(engine, near_the_end->fork(), std::span(tokens).first(kDecodeSteps)) /
        filled.rows[0].decode.tokens_per_s());
  }
  std::ranges::sort(ratios);
  fmt::print("decode after it ÷ after filled logs: {:.2f} ({:.2f} to {:.2f})\n",
             ratios[kRounds / 2], ratios.front(), ratios.back());
  return holds && std::abs(ratios[kRounds / 2] - 1) <= kMostSpeedError;
}

}  // namespace
}  // namespace longskim

int main(int argc, char** argv) try {
  using namespace longskim;
  if (argc < 2 || argc > 4) throw BadInput("usage: million_tokens PRESET [TOKENS [KERNELS]]");
  const int64_t length = argc >= 3 ? parse_size(argv[2]) : 1 << 20;
  if (length == 0 || length % kChunk != 0)
    throw BadInput("TOKENS: expected a multiple of {}", kChunk);
  return measure(argv[1], length, argc == 4 ? argv[3] : "auto") ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
