// CUDA's built-ins that take a whole warp or a whole block, as far as the kernels use them.
#pragma once

#include <cstring>

#include "cuda/emulator/block.h"

namespace longskim::emulator {

enum class Shuffle { kIndex, kUp, kXor };
enum class Reduction { kSum, kMax };

// Each fails unless `mask` names all lanes.
void sync_warp(unsigned mask);
uint64_t shuffle_bits(unsigned mask, uint64_t bits, Shuffle kind, int operand);
unsigned ballot(unsigned mask, bool vote);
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
auto shuffle(unsigned mask, T value, Shuffle kind, int operand) {
  auto result = +value;
  const uint64_t bits = shuffle_bits(mask, bits_of(result), kind, operand);
  std::memcpy(&result, &bits, sizeof result);
  return result;
}

}  // namespace longskim::emulator

inline void __syncthreads() { longskim::emulator::sync_block(false); }
inline int __syncthreads_or(int vote) { return longskim::emulator::sync_block(vote); }

inline void __syncwarp(unsigned mask = ~0u) { longskim::emulator::sync_warp(mask); }

inline unsigned __ballot_sync(unsigned mask, int vote) {
  return longskim::emulator::ballot(mask, vote);
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }

#define LONGSKIM_SHUFFLE(name, kind)                     \
  template <class T>                                     \
  auto name(unsigned mask, T value, int operand) {       \
    using namespace longskim::emulator;                  \
    return shuffle(mask, value, Shuffle::kind, operand); \
  }
LONGSKIM_SHUFFLE(__shfl_sync, kIndex)
LONGSKIM_SHUFFLE(__shfl_up_sync, kUp)
LONGSKIM_SHUFFLE(__shfl_xor_sync, kXor)
#undef LONGSKIM_SHUFFLE

#define LONGSKIM_REDUCE(name, T, kind)                           \
  inline T name(unsigned mask, T value) {                        \
    using namespace longskim::emulator;                          \
    return static_cast<T>(reduce(mask, value, Reduction::kind)); \
  }
LONGSKIM_REDUCE(__reduce_add_sync, int, kSum)
LONGSKIM_REDUCE(__reduce_max_sync, unsigned, kMax)
#undef LONGSKIM_REDUCE
