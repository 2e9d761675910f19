// Division by a number that the host knows. A GPU's own takes over a hundred cycles, and several
// would stand between a block's start and its first load.
#pragma once

#include <bit>
#include <cstdint>

namespace longskim::cuda::attend {

// Exact for every dividend from 0 to INT32_MAX.
class Divisor {
 public:
  constexpr explicit Divisor(int64_t value = 1)
      : value_(static_cast<int>(value)),
        shift_(31 + std::bit_width(static_cast<uint64_t>(value - 1))),
        inverse_((uint64_t{1} << shift_) / value + 1) {}

  constexpr int value() const { return value_; }

  friend constexpr int operator/(int dividend, const Divisor& divisor) {
    return static_cast<int>(static_cast<uint32_t>(dividend) * uint64_t{divisor.inverse_} >>
                            divisor.shift_);
  }
  friend constexpr int operator%(int dividend, const Divisor& divisor) {
    return dividend - dividend / divisor * divisor.value_;
  }

 private:
  int value_;
  int shift_;
  uint32_t inverse_;
};

}  // namespace longskim::cuda::attend
