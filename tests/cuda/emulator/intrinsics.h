// CUDA's built-ins that concern one thread, as far as the kernels use them.
#pragma once

#include <math.h>

#include <bit>
#include <climits>
#include <type_traits>
#include <utility>

#include "cuda/emulator/block.h"

// Memory. One thread runs at a time, so atomics and fences need nothing special.

template <class T>
T __ldg(const T* source) {
  return *source;
}

template <class T>
T atomicAdd(T* target, std::type_identity_t<T> value) {
  return std::exchange(*target, *target + value);
}

inline void __threadfence() {}

// Integers.

template <class A, class B>
std::common_type_t<A, B, int> min(A a, B b) {
  if constexpr (std::is_floating_point_v<A>) return fmin(a, b);
  return a < b ? a : b;
}
template <class A, class B>
std::common_type_t<A, B, int> max(A a, B b) {
  if constexpr (std::is_floating_point_v<A>) return fmax(a, b);
  return a > b ? a : b;
}

inline int __popc(unsigned x) { return std::popcount(x); }
inline int __clz(unsigned x) { return std::countl_zero(x); }
inline int __ffs(unsigned x) { return x ? std::countr_zero(x) + 1 : 0; }

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return (uint64_t{high} << 32 | low) >> shift % 32;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  const auto pick = [&](int i) { return (bytes >> 8 * (selectors >> 4 * i & 7) & 0xFF) << 8 * i; };
  return pick(0) | pick(1) | pick(2) | pick(3);
}

// Floats.

inline unsigned __float_as_uint(float x) { return std::bit_cast<unsigned>(x); }
inline int __float_as_int(float x) { return std::bit_cast<int>(x); }
inline float __uint_as_float(unsigned x) { return std::bit_cast<float>(x); }
inline float __int_as_float(int x) { return std::bit_cast<float>(x); }

inline int __float2int_rn(float x) {
  return isnan(x) ? 0 : static_cast<int>(fmin(fmax(double{rintf(x)}, INT_MIN), INT_MAX));
}

inline float __fmul_rn(float a, float b) { return a * b; }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
inline float __fdividef(float a, float b) { return a * (fabsf(b) > 0x1p126f ? 0 : 1 / b); }

// Macros, since some versions of the C library declare these names.
#define rsqrtf(x) (1 / sqrtf(x))
#define sincospif(x, sine, cosine) \
  sincosf(static_cast<float>(M_PI * remainder(x, 2.0)), sine, cosine)
