#include "kernels/limits.h"

#include <algorithm>

#include "base/stage_timer.h"
#include "kernels/cpu/cpu_backend.h"

namespace longskim {
namespace {

const cpu::KernelTable& tuned_table(std::string_view name) {
  const cpu::KernelTable* table = cpu::find_table(name);
  if (!table) throw BadInput("--kernels: found '{}', expected a tuned set", name);
  return *table;
}

}  // namespace

LimitProbe::LimitProbe(std::string_view kernels, Precision precision, int threads)
    : kernels_(tuned_table(kernels)),
      precision_(precision),
      pool_(threads),
      reads_(cpu::kReadPatterns) {}

template <class Work>
void LimitProbe::time(Tally& tally, int64_t parts, const Work& work) {
  std::atomic<int64_t> amount = 0;
  const Stopwatch watch;
  pool_.for_each(parts, [&](int64_t part, int /*thread*/) { amount += work(part); });
  tally.seconds += watch.seconds();
  tally.amount += amount;
}

void LimitProbe::read(std::span<const std::byte> memory) {
  const auto* start = reinterpret_cast<const uint8_t*>(memory.data());
  // An odd number of 512-byte units keeps the streams off each other's cache sets.
  const int64_t share = ((std::ssize(memory) / pool_.size() / 512 - 1) | 1) * 512;
  for (int pattern = 0; pattern < cpu::kReadPatterns; ++pattern) {
    time(reads_[pattern], pool_.size(), [&](int64_t part) {
      kernels_.read_memory(pattern, start + part * share, share);
      return share;
    });
  }
}

void LimitProbe::multiply() {
  constexpr int64_t kCallsEach = 256;  // some 50 ms
  const auto repeat = [&](Tally& tally, int64_t (*loop)(float*)) {
    time(tally, kCallsEach * pool_.size(), [&](int64_t /*part*/) {
      float result = 0;
      return loop(&result);
    });
  };
  repeat(floats_,
         precision_ == Precision::kFast ? kernels_.multiply_narrow : kernels_.multiply_float32);
  repeat(bytes_, kernels_.multiply_bytes);
}

double LimitProbe::bytes_per_s() const { return std::ranges::max(reads_, {}, &Tally::rate).rate(); }

}  // namespace longskim
