// Decoding from a checkpoint several times the size of the memory cap: streamed, against plain
// mapping under the same cap and against the disk's own rate. Exits 1 if a target is missed.
//
// Each run is a process in a control group of its own, which counts the page cache too. The
// streamed runs get no limit, so that their peak is their own doing.
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <thread>

#include "analysis/synth.h"
#include "base/machine.h"
#include "base/random.h"
#include "base/together.h"
#include "base/units.h"
#include "engine/disk/streamed_weights.h"
#include "engine/engine.h"
#include "models/presets.h"

namespace longskim {
namespace {

namespace fs = std::filesystem;

constexpr double kShareOfBound = 0.8;
constexpr double kGainOverMapping = 1.5;
constexpr int kLayers = 4, kExperts = 256;
constexpr int kPromptTokens = 32, kWarmingTokens = 48, kTimedTokens = 64, kRounds = 4;
constexpr double kProbeSeconds = 1;

// In a published trace of V4 Flash, the most used 4.5% of experts take 46% of choices: about 12 of
// a layer. A bias that falls so steeply with the log of an expert's rank gives about the same.
constexpr int kHotExperts = 12;
constexpr double kPublishedHotShare = 0.46;
constexpr float kBiasSlope = 0.16F;

void make_checkpoint(const fs::path& folder, bool has_attention) {
  if (!fs::exists(folder / kShardIndexName)) {
    const Config config = preset_config("deepseek-v4-flash", PresetSize::kSlice).patched(R"({
      "num_hidden_layers": 4, "compress_ratios": [4, 128, 4, 128], "num_hash_layers": 0})");
    synthesize(has_attention ? config : config.patched(R"({
      "num_attention_heads": 2, "o_groups": 1, "o_lora_rank": 256, "q_lora_rank": 256,
      "index_n_heads": 2, "compress_ratios": [0, 0, 0, 0]})"),
               1, folder);
  }
  const Checkpoint checkpoint(folder);
  for (int layer = 0; layer < kLayers; ++layer) {
    std::array<float, kExperts> bias;
    for (int rank = 0; rank < kExperts; ++rank)
      bias[(rank * 167 + layer * 31) % kExperts] = -kBiasSlope * std::log(rank + 1.0F);
    const StoredTensor& tensor =
        checkpoint.at(fmt::format("layers.{}.ffn.gate.bias", layer), {kExperts});
    const std::byte* start = checkpoint.file_holding(tensor.data).bytes().data();
    File(*tensor.file, O_WRONLY)
        .write_at(reinterpret_cast<const std::byte*>(tensor.data) - start,
                  {reinterpret_cast<const char*>(bias.data()), sizeof bias});
  }
}

std::vector<fs::path> shards_in(const fs::path& folder) {
  std::vector<fs::path> shards;
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    if (file.path().extension() == ".safetensors") shards.push_back(file);
  }
  return shards;
}

// Direct reads of 4 MiB at random. Like the engine's, they go to more memory than the processor's
// caches hold.
double disk_rate(const fs::path& folder, int readers, double seconds) {
  constexpr int64_t kBytes = 4 << 20, kSlots = 64;
  const Checkpoint checkpoint(folder);
  Budget budget(INT64_MAX);
  const ReadRoom room(budget, kSlots * kBytes, "the probe");
  std::fill_n(room.at(0), kSlots * kBytes, std::byte{1});
  std::atomic<int64_t> bytes = 0;
  const Stopwatch watch;
  run_together(readers, readers, [&](int64_t reader, const std::stop_token& /*stop*/) {
    for (Random random(readers, reader); watch.seconds() < seconds; bytes += kBytes) {
      const WatchedFile& file =
          checkpoint.files()[random.below(std::ssize(checkpoint.files()))].contents();
      file.read(random.below(std::ssize(file.bytes()) / kBytes) * kBytes,
                {room.at((random.below(kSlots / readers) * readers + reader) * kBytes), kBytes});
    }
  });
  return bytes / watch.seconds();
}

// Its rate is measured afresh, since the best of several noisy samples is too high.
int best_depth_of_queue(const fs::path& folder) {
  std::pair<double, int> best;
  for (const int readers : {1, 2, 4, 16}) {
    best = std::max(best, {disk_rate(folder, readers, kProbeSeconds), readers});
  }
  return best.second;
}

// Lower where a host serves its virtual disk from the guest's processor time or memory bandwidth.
double disk_rate_beside_busy_cores(const fs::path& folder, int readers) {
  std::vector<std::jthread> scanners(usable_cores());
  for (std::jthread& scanner : scanners) {
    scanner = std::jthread([](const std::stop_token& stop) {
      const std::string filler(512 << 20, 'x');
      while (!stop.stop_requested()) LONGSKIM_CHECK(filler.find('y') == std::string::npos);
    });
  }
  return disk_rate(folder, readers, 2 * kProbeSeconds);
}

struct ChoiceCounter final : ChoiceWatcher {
  explicit ChoiceCounter(Backend& own) : backend(own) {}

  void on_choice(Choice choice, int layer, const Tensor& chosen) override {
    if (choice != Choice::kExperts) return;
    std::vector<int32_t> experts(chosen.rows * chosen.cols);
    backend.download(chosen.address, std::as_writable_bytes(std::span(experts)));
    for (const int32_t expert : experts) ++counts[layer][expert];
  }

  double hot_share() {
    double share = 0;
    for (auto& layer : counts) {
      std::ranges::sort(layer, std::greater<>());
      share += std::reduce(layer.begin(), layer.begin() + kHotExperts) /
               std::reduce(layer.begin(), layer.end());
    }
    return share / kLayers;
  }

  Backend& backend;
  std::array<std::array<double, kExperts>, kLayers> counts{};
};

struct Outcome {
  double seconds = 0;  // of the timed tokens
  DiskTraffic traffic;
  size_t logits_hash = 0;
  double hot_share = 0;
  int64_t peak_bytes = 0;
};

Outcome decode(const fs::path& folder, int64_t memory) {
  Engine engine(folder, {.memory = memory, .context = 256, .step = {kPromptTokens}});
  const StreamedWeights* streamed = engine.route().streamed;
  Sequence sequence = engine.new_sequence();
  ChoiceCounter counter(engine.backend());
  Random random(0);
  Outcome outcome;
  const auto feed = [&](int steps, int rows) {
    for (std::vector<TokenId> tokens(rows); steps > 0; --steps) {
      for (TokenId& token : tokens) token = random.below(engine.model().vocabulary());
      const Chunk chunk{&sequence, tokens, 1};
      engine.runner().forward({&chunk, 1}, &counter);
      engine.runner().commit();
      const std::span<const float> logits = engine.runner().logits(0);
      outcome.logits_hash =
          31 * outcome.logits_hash +
          std::hash<std::string_view>()(
              {reinterpret_cast<const char*>(logits.data()), logits.size_bytes()});
    }
  };
  feed(1, kPromptTokens);
  feed(kWarmingTokens, 1);
  const DiskTraffic before = streamed ? streamed->traffic() : DiskTraffic{};
  const Stopwatch watch;
  feed(kTimedTokens, 1);
  outcome.seconds = watch.seconds();
  if (streamed) outcome.traffic = streamed->traffic().since(before);
  outcome.hot_share = counter.hot_share();
  return outcome;
}

// Of version 1 or 2.
class ControlGroup {
 public:
  explicit ControlGroup(const fs::path& parent)
      : path_(parent / fmt::format("longskim-{}", getpid())) {
    fs::create_directory(path_);
  }
  ~ControlGroup() { rmdir(path_.c_str()); }

  void limit(int64_t bytes) const { write(either("memory.max", "memory.limit_in_bytes"), bytes); }
  void enter() const { write(path_ / "cgroup.procs", getpid()); }

  int64_t peak() const {
    return std::stoll(read_file(either("memory.peak", "memory.max_usage_in_bytes"), 1 << 20));
  }

 private:
  fs::path either(const char* newer, const char* older) const {
    return path_ / (fs::exists(path_ / newer) ? newer : older);
  }
  static void write(const fs::path& file, int64_t value) {
    File(file, O_WRONLY).write_at(0, std::to_string(value));
  }

  const fs::path path_;
};

// With nothing of the checkpoint in the page cache.
Outcome decode_in_group(const fs::path& folder, const fs::path& groups, int64_t memory,
                        std::optional<int64_t> limit) {
  for (const fs::path& shard : shards_in(folder)) File(shard, O_RDONLY).settle();
  const ControlGroup group(groups);
  if (limit) group.limit(*limit);
  int ends[2];
  LONGSKIM_CHECK(pipe(ends) == 0);
  const pid_t child = fork();
  if (child == 0) {
    try {
      group.enter();
      const Outcome outcome = decode(folder, memory);
      _exit(write(ends[1], &outcome, sizeof outcome) != sizeof outcome);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "%s\n", error.what());
      _exit(2);
    }
  }
  close(ends[1]);
  Outcome outcome;
  const bool has_answered = read(ends[0], &outcome, sizeof outcome) == sizeof outcome;
  close(ends[0]);
  waitpid(child, nullptr, 0);
  if (!has_answered) throw Error("a run ended without a result");
  outcome.peak_bytes = group.peak();
  return outcome;
}

bool measure(const fs::path& folder, int64_t times_the_cap, const fs::path& groups) {
  int64_t bytes = 0;
  for (const fs::path& shard : shards_in(folder)) bytes += fs::file_size(shard);
  const int64_t cap = bytes / times_the_cap;

  decode(folder, INT64_MAX);  // brings in what the next needs
  const Outcome resident = decode(folder, INT64_MAX);
  double streamed_seconds = 0, mapped_seconds = 0, bound_seconds = 0, reading_seconds = 0;
  double rate = 0, busy_rate = 0;
  int64_t peak = 0;
  bool has_same_bits = true;
  DiskTraffic traffic;
  const int readers = best_depth_of_queue(folder);
  for (int round = 0; round < kRounds; ++round) {
    const Outcome mapped = decode_in_group(folder, groups, INT64_MAX, cap);
    const double rate_before = disk_rate(folder, readers, kProbeSeconds);
    const Outcome streamed = decode_in_group(folder, groups, cap, {});
    // The higher, since a disturbed probe would flatter the engine.
    const double rate_now = std::max(rate_before, disk_rate(folder, readers, kProbeSeconds));
    traffic = streamed.traffic;
    rate += rate_now / kRounds;
    busy_rate += disk_rate_beside_busy_cores(folder, readers) / kRounds;
    reading_seconds += traffic.reading_seconds / kRounds;
    bound_seconds += traffic.missed_bytes / rate_now / kRounds;
    mapped_seconds += mapped.seconds / kRounds;
    streamed_seconds += streamed.seconds / kRounds;
    peak = std::max(peak, streamed.peak_bytes);
    has_same_bits &= streamed.logits_hash == resident.logits_hash;
  }

  fmt::print("{}, {} threads: {} under a cap of {}\n", processor_name(), usable_cores(),
             format_bytes(bytes), format_bytes(cap));
  fmt::print(
      "GB/s: disk {:.2f}, beside busy cores {:.2f}; the engine {:.2f}, reading {:.2f} of the "
      "time\n",
      rate / 1e9, busy_rate / 1e9, traffic.bytes_read / streamed_seconds / 1e9,
      reading_seconds / streamed_seconds);
  fmt::print("hit rate {:.2f}; {:.2f} of misses foreseen; {:.2f} bytes read for each one missed\n",
             traffic.hit_rate(), 1.0 * traffic.foreseen / (traffic.uses - traffic.hits),
             1.0 * traffic.bytes_read / traffic.missed_bytes);
  fmt::print("tokens a second: streamed {:.2f}, mapped {:.2f}, resident {:.2f}, bound {:.2f}\n",
             kTimedTokens / streamed_seconds, kTimedTokens / mapped_seconds,
             kTimedTokens / resident.seconds, kTimedTokens / bound_seconds);
  bool all_met = true;
  const auto report = [&](bool is_met, const std::string& what) {
    fmt::print("{:<7}{}\n", is_met ? "met" : "MISSED", what);
    all_met &= is_met;
  };
  report(std::abs(resident.hot_share - kPublishedHotShare) <= 0.04,
         fmt::format("the top {} experts take {:.2f} of choices, as published ({:.2f})",
                     kHotExperts, resident.hot_share, kPublishedHotShare));
  report(has_same_bits, "the logits have the bits of the resident run");
  report(peak <= cap, fmt::format("peak {}, page cache counted", format_bytes(peak)));
  report(bound_seconds / streamed_seconds >= kShareOfBound,
         fmt::format("{:.2f} of the disk's bound; target {:.2f}", bound_seconds / streamed_seconds,
                     kShareOfBound));
  report(mapped_seconds / streamed_seconds >= kGainOverMapping,
         fmt::format("{:.2f} times plain mapping; target {:.2f}", mapped_seconds / streamed_seconds,
                     kGainOverMapping));
  return all_met;
}

}  // namespace
}  // namespace longskim

int main(int argc, char** argv) try {
  using namespace longskim;
  const std::vector<std::string> args(argv + 1, argv + argc);
  if (args.size() != 4 || (args[1] != "layers" && args[1] != "experts") ||
      parse_size(args[2]) < 4) {
    throw BadInput(
        "usage: disk_streaming FOLDER layers|experts TIMES CGROUP\n"
        "  FOLDER  gets a checkpoint of 14 GB, which later runs reuse\n"
        "  layers  are V4 Flash's; experts narrows their attention to almost nothing\n"
        "  TIMES   the checkpoint is so many times the cap: 4 or more\n"
        "  CGROUP  a folder in which control groups with a memory controller may be made");
  }
  make_checkpoint(args[0], args[1] == "layers");
  return measure(args[0], parse_size(args[2]), args[3]) ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
