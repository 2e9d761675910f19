// CUDA's built-ins that take a whole warp, or a whole block.
#pragma once

#include <cstring>

#include "cuda/emulator/block.h"

namespace longskim::emulator {

enum class Shuffle { kIndex, kUp, kDown, kXor };
enum class Reduction { kSum, kMin, kMax, kAnd, kOr, kXor };

// Each fails unless `mask` names all lanes.
void sync_warp(unsigned mask);
uint64_t shuffle_bits(unsigned mask, uint64_t bits, Shuffle kind, int operand, int width);
unsigned ballot(unsigned mask, bool vote);
unsigned match(unsigned mask, uint64_t bits);
int64_t reduce(unsigned mask, int64_t value, Reduction kind);

template <class T>
uint64_t bits_of(T value) {
  static_assert(sizeof(T) <= 8);
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  return bits;
}

// As in CUDA, small integers come back as int.
template <class T>
auto shuffle(unsigned mask, T value, Shuffle kind, int operand, int width) {
  auto result = +value;
  const uint64_t bits = shuffle_bits(mask, bits_of(result), kind, operand, width);
  std::memcpy(&result, &bits, sizeof result);
  return result;
}

}  // namespace longskim::emulator

inline constexpr int warpSize = longskim::emulator::kLanes;

inline void __syncthreads() { longskim::emulator::sync_block(false); }
inline int __syncthreads_count(int vote) { return longskim::emulator::sync_block(vote).yes; }
inline int __syncthreads_or(int vote) { return longskim::emulator::sync_block(vote).yes > 0; }
inline int __syncthreads_and(int vote) { return longskim::emulator::sync_block(vote).no == 0; }

inline void __syncwarp(unsigned mask = ~0u) { longskim::emulator::sync_warp(mask); }

inline unsigned __ballot_sync(unsigned mask, int vote) {
  return longskim::emulator::ballot(mask, vote);
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

template <class T>
unsigned __match_any_sync(unsigned mask, T value) {
  return longskim::emulator::match(mask, longskim::emulator::bits_of(value));
}

#define LONGSKIM_SHUFFLE(name, kind)                                     \
  template <class T>                                                     \
  auto name(unsigned mask, T value, int operand, int width = warpSize) { \
    using namespace longskim::emulator;                                  \
    return shuffle(mask, value, Shuffle::kind, operand, width);          \
  }
LONGSKIM_SHUFFLE(__shfl_sync, kIndex)
LONGSKIM_SHUFFLE(__shfl_up_sync, kUp)
LONGSKIM_SHUFFLE(__shfl_down_sync, kDown)
LONGSKIM_SHUFFLE(__shfl_xor_sync, kXor)
#undef LONGSKIM_SHUFFLE

#define LONGSKIM_REDUCE(name, T, kind)                           \
  inline T name(unsigned mask, T value) {                        \
    using namespace longskim::emulator;                          \
    return static_cast<T>(reduce(mask, value, Reduction::kind)); \
  }
LONGSKIM_REDUCE(__reduce_add_sync, int, kSum)
LONGSKIM_REDUCE(__reduce_min_sync, int, kMin)
LONGSKIM_REDUCE(__reduce_max_sync, int, kMax)
LONGSKIM_REDUCE(__reduce_add_sync, unsigned, kSum)
LONGSKIM_REDUCE(__reduce_min_sync, unsigned, kMin)
LONGSKIM_REDUCE(__reduce_max_sync, unsigned, kMax)
LONGSKIM_REDUCE(__reduce_and_sync, unsigned, kAnd)
LONGSKIM_REDUCE(__reduce_or_sync, unsigned, kOr)
LONGSKIM_REDUCE(__reduce_xor_sync, unsigned, kXor)
#undef LONGSKIM_REDUCE
