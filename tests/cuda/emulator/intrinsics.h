// CUDA's built-ins that concern one thread.
#pragma once

#include <math.h>

#include <bit>
#include <climits>
#include <type_traits>

#include "cuda/emulator/block.h"

// Memory. One thread runs at a time, so atomics and fences need nothing special.

#define LONGSKIM_LOAD(name) \
  template <class T>        \
  T name(const T* source) { \
    return *source;         \
  }
LONGSKIM_LOAD(__ldg)
LONGSKIM_LOAD(__ldca)
LONGSKIM_LOAD(__ldcg)
LONGSKIM_LOAD(__ldcs)
LONGSKIM_LOAD(__ldcv)
#undef LONGSKIM_LOAD

template <class T>
void __stcg(T* target, std::type_identity_t<T> value) {
  *target = value;
}
template <class T>
void __stcs(T* target, std::type_identity_t<T> value) {
  *target = value;
}

#define LONGSKIM_ATOMIC(name, result)                \
  template <class T>                                 \
  T name(T* target, std::type_identity_t<T> value) { \
    const T old = *target;                           \
    *target = (result);                              \
    return old;                                      \
  }
LONGSKIM_ATOMIC(atomicAdd, old + value)
LONGSKIM_ATOMIC(atomicSub, old - value)
LONGSKIM_ATOMIC(atomicExch, value)
LONGSKIM_ATOMIC(atomicMin, value < old ? value : old)
LONGSKIM_ATOMIC(atomicMax, value > old ? value : old)
LONGSKIM_ATOMIC(atomicAnd, value& old)
LONGSKIM_ATOMIC(atomicOr, value | old)
LONGSKIM_ATOMIC(atomicXor, value ^ old)
LONGSKIM_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
#undef LONGSKIM_ATOMIC

template <class T>
T atomicCAS(T* target, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return atomicExch(target, *target == expected ? value : *target);
}

inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __threadfence_system() {}
[[noreturn]] inline void __trap() { longskim::emulator::fail("trap"); }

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
inline int __popcll(unsigned long long x) { return std::popcount(x); }
inline int __clz(unsigned x) { return std::countl_zero(x); }
inline int __clzll(unsigned long long x) { return std::countl_zero(x); }
inline int __ffs(unsigned x) { return x ? std::countr_zero(x) + 1 : 0; }
inline int __ffsll(unsigned long long x) { return x ? std::countr_zero(x) + 1 : 0; }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t{a} * b >> 32; }

inline unsigned __brev(unsigned x) {
  unsigned reversed = 0;
  for (int bit = 0; bit < 32; ++bit) reversed |= (x >> bit & 1) << (31 - bit);
  return reversed;
}

// The place of the nth set bit, counting from bit `base`, downwards if n is negative.
inline unsigned __fns(unsigned mask, unsigned base, int n) {
  if (n == 0) return mask >> base & 1 ? base : ~0u;
  const int step = n > 0 ? 1 : -1;
  for (unsigned bit = base; bit < 32; bit += step) {
    if ((mask >> bit & 1) && (n -= step) == 0) return bit;
  }
  return ~0u;
}

inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
  return (uint64_t{high} << 32 | low) << min(shift, 32u) >> 32;
}
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned shift) {
  return (uint64_t{high} << 32 | low) >> min(shift, 32u);
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return __funnelshift_lc(low, high, shift % 32);
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return __funnelshift_rc(low, high, shift % 32);
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  const auto pick = [&](int i) { return (bytes >> 8 * (selectors >> 4 * i & 7) & 0xFF) << 8 * i; };
  return pick(0) | pick(1) | pick(2) | pick(3);
}

inline int __dp4a(int a, int b, int sum) {
  for (int bit = 0; bit < 32; bit += 8) sum += int8_t(a >> bit) * int8_t(b >> bit);
  return sum;
}
inline unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
  for (int bit = 0; bit < 32; bit += 8) sum += uint8_t(a >> bit) * uint8_t(b >> bit);
  return sum;
}

// On each byte or half of a word.
#define LONGSKIM_PACKED(name, T, result)                                                 \
  inline unsigned name(unsigned first, unsigned second) {                                \
    unsigned word = 0;                                                                   \
    for (unsigned bit = 0; bit < 32; bit += 8 * sizeof(T)) {                             \
      const auto a = static_cast<T>(first >> bit), b = static_cast<T>(second >> bit);    \
      word |= unsigned{static_cast<std::make_unsigned_t<decltype(T())>>(result)} << bit; \
    }                                                                                    \
    return word;                                                                         \
  }
LONGSKIM_PACKED(__vadd4, uint8_t, a + b)
LONGSKIM_PACKED(__vsub4, uint8_t, a - b)
LONGSKIM_PACKED(__vmaxu4, uint8_t, max(a, b))
LONGSKIM_PACKED(__vminu4, uint8_t, min(a, b))
LONGSKIM_PACKED(__vcmpeq4, uint8_t, -(a == b))
LONGSKIM_PACKED(__vadd2, uint16_t, a + b)
LONGSKIM_PACKED(__vsub2, uint16_t, a - b)
LONGSKIM_PACKED(__vmaxu2, uint16_t, max(a, b))
LONGSKIM_PACKED(__vminu2, uint16_t, min(a, b))
#undef LONGSKIM_PACKED

// Floats.

inline unsigned __float_as_uint(float x) { return std::bit_cast<unsigned>(x); }
inline int __float_as_int(float x) { return std::bit_cast<int>(x); }
inline float __uint_as_float(unsigned x) { return std::bit_cast<float>(x); }
inline float __int_as_float(int x) { return std::bit_cast<float>(x); }
inline float __int2float_rn(int x) { return static_cast<float>(x); }
inline float __uint2float_rn(unsigned x) { return static_cast<float>(x); }

inline int __float2int_rz(float x) {
  return isnan(x) ? 0 : static_cast<int>(fmin(fmax(double{x}, INT_MIN), INT_MAX));
}
inline int __float2int_rn(float x) { return __float2int_rz(rintf(x)); }
inline int __float2int_rd(float x) { return __float2int_rz(floorf(x)); }
inline int __float2int_ru(float x) { return __float2int_rz(ceilf(x)); }

inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fsub_rn(float a, float b) { return a - b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __fdiv_rn(float a, float b) { return a / b; }
inline float __fmaf_rn(float a, float b, float c) { return fmaf(a, b, c); }
inline float __frcp_rn(float x) { return 1 / x; }
inline float __fsqrt_rn(float x) { return sqrtf(x); }
inline float __frsqrt_rn(float x) { return static_cast<float>(1 / sqrt(double{x})); }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
inline float __fdividef(float a, float b) { return a * (fabsf(b) > 0x1p126f ? 0 : 1 / b); }

// Macros, since some versions of the C library declare these names.
#define rsqrtf __frsqrt_rn
#define __expf(x) exp2f(1.44269504f * (x))
#define __logf logf
#define __log2f log2f
#define __powf powf
#define __sinf sinf
#define __cosf cosf
#define __sincosf sincosf
#define sincospif(x, sine, cosine) \
  sincosf(static_cast<float>(M_PI * remainder(x, 2.0)), sine, cosine)
