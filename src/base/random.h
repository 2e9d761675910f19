// Seeded numbers that are the same on every platform: integer arithmetic only (SplitMix64).
#pragma once

#include <cstdint>

namespace longskim {

class Random {
 public:
  // Streams of one seed are independent, so a value can be a function of (seed, position).
  explicit Random(uint64_t seed, uint64_t stream = 0) : state_(mix(mix(seed) + stream)) {}

  uint64_t bits() { return mix(state_ += 0x9E3779B97F4A7C15); }
  int64_t below(int64_t limit) { return static_cast<int64_t>(bits() % limit); }
  double unit() { return static_cast<double>(bits() >> 11) * 0x1p-53; }  // in [0, 1)

  // Uniform, with mean 0 and standard deviation 1.
  float centered() { return static_cast<float>(static_cast<int32_t>(bits())) * (kRoot3 / 0x1p31F); }

  // The same, but spread as the results of a projection are.
  float bell_shaped() {
    float sum = 0;
    for (int i = 0; i < 4; ++i) sum += centered();
    return sum / 2;
  }

 private:
  static constexpr float kRoot3 = 1.7320508F;

  static uint64_t mix(uint64_t z) {
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
    return z ^ (z >> 31);
  }

  uint64_t state_;
};

}  // namespace longskim
