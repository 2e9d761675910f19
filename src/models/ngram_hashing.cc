#include "models/ngram_hashing.h"

#include <array>
#include <bit>
#include <cstddef>

namespace longskim {
namespace {

using Wide = __uint128_t;

// NumPy's SeedSequence, for a seed of one word.
std::array<uint32_t, 8> spread_seed(uint32_t seed) {
  const auto fold = [](uint32_t value) { return value ^ value >> 16; };
  const auto scrambler = [&](uint32_t key, uint32_t step) {
    return [=](uint32_t value) mutable {
      value ^= key;
      key *= step;
      return fold(value * key);
    };
  };
  auto first = scrambler(0x43B0D7E5, 0x931E8875);
  auto second = scrambler(0x8B51F9DD, 0x58F38DED);
  std::array pool = {first(seed), first(0), first(0), first(0)};
  for (size_t from = 0; from < pool.size(); ++from) {
    for (size_t to = 0; to < pool.size(); ++to) {
      if (to != from) pool[to] = fold(0xCA01F9DD * pool[to] - 0x4973F715 * first(pool[from]));
    }
  }
  std::array<uint32_t, 8> words{};
  for (size_t i = 0; i < words.size(); ++i) words[i] = second(pool[i % pool.size()]);
  return words;
}

class Pcg64 {
 public:
  explicit Pcg64(uint32_t seed) {
    const std::array<uint32_t, 8> w = spread_seed(seed);
    const auto join = [&](int i) {
      return Wide{w[i + 1]} << 96 | Wide{w[i]} << 64 | Wide{w[i + 3]} << 32 | w[i + 2];
    };
    increment_ = 2 * join(4) + 1;
    state_ = join(0) + increment_;
    next();
  }

  // Lemire's method, as NumPy has it.
  uint64_t below(uint64_t limit) {
    for (;;) {
      const Wide product = Wide{next()} * limit;
      if (static_cast<uint64_t>(product) >= -limit % limit) return product >> 64;
    }
  }

 private:
  uint64_t next() {
    state_ = state_ * (Wide{0x2360ED051FC65DA4} << 64 | 0x4385DF649FCCF645) + increment_;
    return std::rotr(static_cast<uint64_t>(state_ >> 64 ^ state_), static_cast<int>(state_ >> 122));
  }

  Wide state_, increment_;
};

}  // namespace

std::vector<int64_t> hash_multipliers(int64_t layer, int64_t classes, int64_t count) {
  Pcg64 generator(10007 * layer);
  std::vector<int64_t> multipliers(count);
  for (int64_t& multiplier : multipliers) {
    multiplier = 2 * generator.below(INT64_MAX / classes / 2) + 1;
  }
  return multipliers;
}

int64_t prime_from(int64_t least) {
  for (int64_t number = least < 2 ? 2 : least;; ++number) {
    int64_t divisor = 2;
    while (divisor * divisor <= number && number % divisor != 0) ++divisor;
    if (divisor * divisor > number) return number;
  }
}

}  // namespace longskim
