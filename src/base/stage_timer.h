// Where a model's time goes. Timing is always on: it costs one reading of the clock an op or tile.
#pragma once

#include <array>
#include <chrono>
#include <numeric>
#include <string_view>

namespace longskim {

enum class Stage {
  kProject,   // matrix products with weights that every token uses
  kExperts,   // routing and routed experts
  kRecur,     // the delta rule, with its convolutions and gates
  kCompress,  // pooling tokens into compressed rows
  kIndex,     // scoring index keys
  kSelect,    // keeping the best scores
  kGather,    // fetching and unpacking the rows that attention reads
  kAttend,
  kExchange,  // traffic between machines
  kOther,
};

inline constexpr std::array<std::string_view, 10> kStageNames = {
    "project", "experts", "recur",  "compress", "index",
    "select",  "gather",  "attend", "exchange", "other"};

struct StageTimes {
  std::array<double, kStageNames.size()> seconds{};

  double& operator[](Stage stage) { return seconds[static_cast<size_t>(stage)]; }
  double total() const { return std::accumulate(seconds.begin(), seconds.end(), 0.0); }
};

class Stopwatch {
 public:
  double seconds() const { return Seconds(Clock::now() - start_).count(); }

  // Returns the seconds so far, and starts again.
  double lap() {
    const Clock::time_point before = start_;
    start_ = Clock::now();
    return Seconds(start_ - before).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  Clock::time_point start_ = Clock::now();
};

}  // namespace longskim
