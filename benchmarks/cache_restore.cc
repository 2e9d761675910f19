// Times a cold restore of a million tokens of the K3.1 Pro slice, in turns with a cold read of one
// file of the same size. The state is not computed, and the weights are hollow: neither is used.
#include <fcntl.h>
#include <unistd.h>

#include "analysis/synth.h"
#include "base/temp_folder.h"
#include "engine/cache/prefix_cache.h"
#include "models/presets.h"

namespace longskim {
namespace {

constexpr int64_t kTokens = 1'000'000;
constexpr int kRounds = 5;

void store(Engine& engine, const DiskOptions& disk, std::span<const TokenId> tokens) {
  PrefixCache cache(engine, disk);
  Sequence sequence = engine.new_sequence();
  sequence.prepare(kTokens);
  sequence.advance(kTokens);
  cache.keep("", sequence, tokens, {}, PrefixCache::Reason::kEnd, 1);
  while (cache.disk().has_work()) cache.disk().close();
}

// Returns their bytes.
int64_t drop_from_memory(const std::filesystem::path& folder) {
  int64_t bytes = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (!entry.is_regular_file()) continue;
    const File file(entry.path(), O_RDONLY);
    file.settle();
    bytes += file.size();
  }
  return bytes;
}

bool measure() {
  const TempFolder folder;
  synthesize_hollow(preset_config("kimi-k3.1-pro", PresetSize::kSlice), folder / "model");
  Engine engine(folder / "model", {});
  const DiskOptions disk{folder / "cache", int64_t{8} << 30};
  const std::vector<TokenId> prompt(kTokens + 1, 1);
  store(engine, disk, std::span(prompt).first(kTokens));

  const int64_t bytes = drop_from_memory(disk.folder);
  std::string block(4 << 20, 'x');
  const File plain(folder / "plain", O_RDWR | O_CREAT);
  for (int64_t at = 0; at < bytes; at += std::ssize(block)) plain.write_at(at, block);

  std::vector<double> shares;
  while (shares.size() < kRounds) {
    plain.settle();
    Stopwatch watch;
    for (int64_t at = 0; at < bytes; at += std::ssize(block)) {
      if (pread(plain.descriptor(), block.data(), block.size(), at) < 0) plain.fail("read");
    }
    const double reading = watch.lap();
    drop_from_memory(disk.folder);
    watch.lap();
    PrefixCache cache(engine, disk);
    LONGSKIM_CHECK(cache.find("", prompt).start.position == kTokens);
    const double restoring = watch.lap();
    shares.push_back(restoring / (2 * reading + 0.1));
    fmt::print("{} MB: read in {:.2f} s, restored in {:.2f} s\n", bytes / 1'000'000, reading,
               restoring);
  }
  std::ranges::sort(shares);
  fmt::print("median time of a restore ÷ (twice the read + 0.1 s): {:.2f}\n", shares[kRounds / 2]);
  return shares[kRounds / 2] <= 1;
}

}  // namespace
}  // namespace longskim

int main() try { return longskim::measure() ? 0 : 1; } catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
