// Large random inputs, and the timing of ops over them, in `fast`.
#pragma once

#include <benchmark/benchmark.h>

#include <functional>

#include "base/random.h"
#include "kernels/backend.h"

namespace longskim {

// A round submits a benchmark's ops in turn, until all are done or it has taken `most_seconds`.
struct Rounds {
  int warm_up, timed;
  double most_seconds;
};

// Each program defines these for its device.
extern const Rounds kRounds;
extern const bool kIsOnCpu;
std::unique_ptr<Backend> backend_for_bed(Budget& budget);

class Bed {
 public:
  Address memory(int64_t bytes);
  Tensor blank(int64_t rows, int64_t cols, Element element = Element::kF32);

  // Rows that repeat only after millions of values. By default, of mean 0 and deviation 1.
  Tensor random(int64_t rows, int64_t cols,
                const std::function<float(Random&)>& draw = &Random::centered);

  template <class T>
  Tensor tensor(const std::vector<T>& values, int64_t cols, Element element) {
    const auto bytes = std::as_bytes(std::span(values));
    Tensor out = Tensor::dense(memory(std::ssize(bytes)), element, 1, cols);
    out.rows = std::ssize(bytes) / out.pitch;
    backend_->upload(out.address, bytes);
    return out;
  }

  Batch batch(const ChunkInfo& chunk);

  // A page table over `rows` random rows of the log.
  Address random_log(Log log, int64_t rows);

  // Reports the mean time of one of the ops, which are submitted together and wait for each other
  // if they share an output. Give enough of them to hide the 10 µs that a start and a wait cost.
  void time(benchmark::State& state, const std::vector<Op>& ops);

  // Host memory that lives as long as the bed, since the CPU reads weights where they lie.
  const uint8_t* keep(std::span<const std::byte> bytes);

  Backend& backend() { return *backend_; }
  Random& generator() { return random_; }

 private:
  Budget budget_{INT64_MAX};
  std::unique_ptr<Backend> backend_ = backend_for_bed(budget_);
  std::vector<std::unique_ptr<Allocation>> allocations_;
  std::vector<Buffer> kept_;
  Random random_{1};
};

// For BENCHMARK(...)->Apply(): a fixed number of rounds, so that the inputs are built only once.
void timed_by_bed(benchmark::internal::Benchmark* benchmark);

}  // namespace longskim
