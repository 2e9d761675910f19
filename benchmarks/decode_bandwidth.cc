// How close decoding comes to the machine's read bandwidth. Exits 1 below the target.
//
// A shared machine's bandwidth wanders from one second to the next, so decoding and plain reads
// take turns many times a second. Several access patterns are tried, on a buffer of huge pages and
// on the weights' own file, and the one that is fastest over the whole run is the bandwidth.
#include <fcntl.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "base/machine.h"
#include "checkpoint/locate.h"
#include "engine/engine.h"
#include "kernels/limits.h"

namespace longskim {
namespace {

constexpr double kTarget = 0.8;
constexpr int64_t kBufferBytes = 512 << 20;
constexpr int64_t kReplyTokens = 128;
constexpr int kStepsPerTurn = 8;
constexpr int kTurns = 64;

struct Tally {
  double bytes = 0;
  double seconds = 0;

  double rate() const { return bytes / seconds; }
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

  const Buffer buffer(engine.budget(), kBufferBytes, "the probe");
  std::fill_n(buffer.data<uint64_t>(), kBufferBytes / 8, 1);
  const MappedFile file(folder / kSingleShardName);
  LimitProbe("auto", Precision::kFast, threads).read(file.bytes());  // brings every page in
  LimitProbe of_buffer("auto", Precision::kFast, threads),
      of_file("auto", Precision::kFast, threads);

  Tally decoding;
  for (int turn = 0; turn < kTurns; ++turn) {
    let_threads_sleep();
    decode(engine, sequence, decoding);
    let_threads_sleep();
    of_buffer.read({buffer.data<std::byte>(), kBufferBytes});
    let_threads_sleep();
    of_file.read(file.bytes());
  }

  const double bandwidth = std::max(of_buffer.bytes_per_s(), of_file.bytes_per_s());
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
