// How close decoding comes to the machine's read bandwidth. Exits 1 below the target.
//
// A shared machine's bandwidth wanders from one second to the next, so decoding and plain reads
// take turns many times a second. Several access patterns are tried, on a buffer of huge pages and
// on the weights' own file, and the one that is fastest over the whole run is the bandwidth.
#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>

#include "base/machine.h"
#include "base/thread_pool.h"
#include "checkpoint/locate.h"
#include "engine/engine.h"

namespace longskim {
namespace {

constexpr double kTarget = 0.8;
constexpr int64_t kBufferBytes = 512 << 20;
constexpr int64_t kReplyTokens = 128;
constexpr int kStepsPerTurn = 8;
constexpr int kTurns = 64;

// Half a cache line, which every tuned instruction set loads in one or two instructions.
using Words = uint64_t __attribute__((vector_size(32)));

// Reads kStreams ranges side by side. Returns the sum of the words, so that none can be left out.
template <int kStreams, int kPrefetchBytes>
uint64_t read(const uint8_t* start, int64_t bytes) {
  const int64_t length = bytes / kStreams;
  Words sum{};
  for (int64_t offset = 0; offset < length; offset += 64) {
#pragma GCC unroll 8
    for (int stream = 0; stream < kStreams; ++stream) {
      const uint8_t* line = start + stream * length + offset;
      if (kPrefetchBytes > 0) __builtin_prefetch(line + kPrefetchBytes);
      sum += reinterpret_cast<const Words*>(line)[0] + reinterpret_cast<const Words*>(line)[1];
    }
  }
  return sum[0] + sum[1] + sum[2] + sum[3];
}

constexpr std::array kPatterns = {read<1, 0>, read<1, 1024>, read<2, 0>, read<2, 512>,
                                  read<4, 0>, read<4, 384>,  read<8, 0>, read<8, 256>};

struct Tally {
  double bytes = 0;
  double seconds = 0;

  double rate() const { return bytes / seconds; }
};

struct Probe {
  std::span<const std::byte> memory;  // larger than the caches
  uint64_t (*pattern)(const uint8_t* start, int64_t bytes);
  Tally tally;

  // Returns a sum of what was read.
  uint64_t pass(ThreadPool& pool) {
    const auto* start = reinterpret_cast<const uint8_t*>(memory.data());
    // An odd number of 512-byte units keeps the streams off each other's cache sets.
    const int64_t share = ((std::ssize(memory) / pool.size() / 512 - 1) | 1) * 512;
    std::atomic<uint64_t> sum{0};
    const Stopwatch watch;
    pool.for_each(pool.size(), [&](int64_t part, int /*thread*/) {
      sum += pattern(start + part * share, share);
    });
    tally.seconds += watch.seconds();
    tally.bytes += pool.size() * share;
    return sum;
  }
};

// Idle threads spin for a while, which would slow the other side's turn.
void let_threads_sleep() { std::this_thread::sleep_for(std::chrono::milliseconds(3)); }

void decode(Engine& engine, Sequence& sequence, Tally& tally) {
  const auto step = [&] {
    if (sequence.position() == kReplyTokens) sequence = engine.new_sequence();
    const auto token = static_cast<TokenId>(sequence.position());
    const Chunk chunk{&sequence, {&token, 1}, 1};
    engine.runner().forward({&chunk, 1});
    engine.runner().commit();
  };
  step();  // wakes the threads, as a turn's first probe does for the others
  const Stopwatch watch;
  for (int i = 0; i < kStepsPerTurn; ++i) step();
  tally.seconds += watch.seconds();
  tally.bytes += kStepsPerTurn * engine.weights().mapped_bytes();
}

bool measure(const std::filesystem::path& folder, int threads) {
  // Read afresh, like the probe's buffer: in a virtual machine, pages that were cached long ago
  // have been 30% slower than new ones, for any reader.
  File(folder / kSingleShardName, O_RDONLY).settle();
  Engine engine(folder, {.threads = threads, .context = kReplyTokens});
  engine.weights().preload();
  Sequence sequence = engine.new_sequence();

  ThreadPool pool(threads);
  const Buffer buffer(engine.budget(), kBufferBytes, "the probe");
  std::fill_n(buffer.data<uint64_t>(), kBufferBytes / 8, 1);
  const MappedFile file(folder / kSingleShardName);
  std::vector<Probe> probes;
  for (const auto memory :
       {std::span<const std::byte>(buffer.data<std::byte>(), kBufferBytes), file.bytes()}) {
    LONGSKIM_CHECK((Probe{memory, kPatterns[0]}.pass(pool) != 0));  // brings every page in
    for (const auto pattern : kPatterns) probes.push_back({memory, pattern});
  }

  Tally decoding;
  for (int turn = 0; turn < kTurns; ++turn) {
    let_threads_sleep();
    decode(engine, sequence, decoding);
    let_threads_sleep();
    for (Probe& probe : probes) probe.pass(pool);
  }

  double bandwidth = 0;
  for (const Probe& probe : probes) bandwidth = std::max(bandwidth, probe.tally.rate());
  const double share = decoding.rate() / bandwidth;
  fmt::print("{}: {}\nweights {:.1f} GB/s of a read bandwidth of {:.1f}: {:.2f}; {:.2f} {}\n",
             processor_name(), engine.backend().description(), decoding.rate() / 1e9,
             bandwidth / 1e9, share, kTarget, share >= kTarget ? "met" : "MISSED");
  return share >= kTarget;
}

}  // namespace
}  // namespace longskim

int main(int argc, char** argv) try {
  using namespace longskim;
  const int threads = argc == 3 ? std::atoi(argv[2]) : 0;
  if (threads < 1) {
    throw BadInput("usage: decode_bandwidth MODEL THREADS, for a dense model with a tied head");
  }
  return measure(locate_model(argv[1], {}), threads) ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
