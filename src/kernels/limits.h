// The most that this processor can read and multiply, which is what kernels are held against.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/thread_pool.h"
#include "kernels/precision.h"

namespace longskim {

namespace cpu {
struct KernelTable;
}

// A shared machine's speed wanders, so each call adds to an average, and can take turns with the
// work that is compared. Rates are for all the threads together.
class LimitProbe {
 public:
  // `kernels` is "auto" or a tuned set that this processor can run.
  LimitProbe(std::string_view kernels, Precision precision, int threads);

  // Once with each of several access patterns. It must be larger than the caches.
  void read(std::span<const std::byte> memory);
  void multiply();

  double bytes_per_s() const;  // of the pattern that has been fastest

  // A multiplication and an addition are two. In `fast`, floats are bf16 if the kernels have that.
  double float_operations_per_s() const { return floats_.rate(); }
  double int8_operations_per_s() const { return bytes_.rate(); }

 private:
  struct Tally {
    double amount = 0, seconds = 0;

    double rate() const { return amount / seconds; }
  };

  // work(part) returns how much it did.
  template <class Work>
  void time(Tally& tally, int64_t parts, const Work& work);

  const cpu::KernelTable& kernels_;
  const Precision precision_;
  ThreadPool pool_;
  std::vector<Tally> reads_;  // by pattern
  Tally floats_, bytes_;
};

}  // namespace longskim
