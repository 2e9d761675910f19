// How much of a long prompt may join a step in which other requests are decoding. More rows prefill
// faster, and make everyone else wait longer for each token.
#pragma once

#include <algorithm>
#include <cstdint>

namespace longskim {

class PrefillPace {
 public:
  // Where batching can change the last bits of a logit, it must not depend on the clock.
  PrefillPace(int64_t most, bool follows_the_clock)
      : most_(most), follows_the_clock_(follows_the_clock) {}

  // Now and then none, to time a step without.
  int64_t rows() const {
    if (!follows_the_clock_) return std::min(most_, kFixedRows);
    return mixed_steps_ >= kStepsBetweenTimings ? 0 : std::min(most_, static_cast<int64_t>(rows_));
  }

  void record_plain(double seconds) {
    plain_seconds_ = plain_seconds_ == 0 ? seconds : std::min(seconds, 1.1 * plain_seconds_);
    mixed_steps_ = 0;
  }

  void record_mixed(double seconds) {
    ++mixed_steps_;
    rows_ *= std::clamp(kSlowdown * plain_seconds_ / seconds, 0.7, 1.2);
    rows_ = std::max(kFewestRows, std::min<double>(rows_, most_));
  }

 private:
  static constexpr double kSlowdown = 3.2;
  static constexpr double kFewestRows = 4;
  static constexpr int64_t kFixedRows = 256;
  static constexpr int64_t kStepsBetweenTimings = 32;

  int64_t most_;
  bool follows_the_clock_;
  double rows_ = 16;
  double plain_seconds_ = 0;
  int64_t mixed_steps_ = kStepsBetweenTimings;
};

}  // namespace longskim
