// Loads, loops and elementary functions over the vector layer.
#pragma once

#if defined(__AVX512F__)
#include "kernels/cpu/simd/vector_avx512.h"
#elif defined(__AVX2__)
#include "kernels/cpu/simd/vector_avx2.h"
#else
#include "kernels/cpu/simd/vector_neon.h"
#endif

namespace longskim::cpu {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr int kFirstLevel = 3, kSecondLevel = 2;  // caches, as __builtin_prefetch numbers them

constexpr int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
constexpr int64_t steps_over(int64_t count, int64_t step) { return (count + step - 1) / step; }

template <class T = F32>
LONGSKIM_INLINE T load(const void* source) {
  T value;
  __builtin_memcpy(&value, source, sizeof value);
  return value;
}

template <class T>
LONGSKIM_INLINE void store(void* target, const T& value) {
  __builtin_memcpy(target, &value, sizeof value);
}

#ifdef __x86_64__
// Keeps GCC from loading a value again for each use, where loads are the limit.
LONGSKIM_INLINE Bytes in_register(Bytes value) {
  asm("" : "+v"(value));
  return value;
}

// Within each 16 bytes, lane i of vector j changes places with lane j of vector i.
LONGSKIM_INLINE void transpose_fours(Bytes (&vectors)[4]) {
  auto [a, b, c, d] = vectors;
  interleave<4>(a, b);
  interleave<4>(c, d);
  interleave<8>(a, c);
  interleave<8>(b, d);
  vectors[0] = a, vectors[1] = c, vectors[2] = b, vectors[3] = d;
}
#endif

// Lanes from `count` on are zero, and their memory is not touched.
LONGSKIM_INLINE F32 load_up_to(const float* source, int64_t count) {
  if (count >= kLanes) [[likely]] {
    return load(source);
  }
  float lanes[kLanes] = {};
  if (count > 0) __builtin_memcpy(lanes, source, 4 * count);
  return load(lanes);
}

template <class Vector>
LONGSKIM_INLINE void store_up_to(float* target, Vector value, int64_t count) {
  if (4 * count >= int64_t{sizeof value}) [[likely]] {
    return store(target, value);
  }
  const Vector copy = value;  // only this rare path needs the vector to have an address
  if (count > 0) __builtin_memcpy(target, &copy, 4 * count);
}

// Calls body(first, lanes) for each vector of `count` values; only the last can be short.
template <class Body>
LONGSKIM_INLINE void for_each_vector(int64_t count, const Body& body) {
  int64_t first = 0;
  for (; first + kLanes <= count; first += kLanes) body(first, kLanes);
  if (first < count) body(first, count - first);
}

// Calls body.template operator()<count>(), which lets a tile of that size live in registers.
template <int kMost, class Body>
LONGSKIM_INLINE void with_count(int64_t count, const Body& body) {
  if constexpr (kMost > 1) {
    if (count < kMost) return with_count<kMost - 1>(count, body);
  }
  body.template operator()<kMost>();
}

LONGSKIM_INLINE I32 lane_numbers() {
  static constexpr int32_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<I32>(kNumbers);
}

LONGSKIM_INLINE I32 first_lanes(int64_t count) { return lane_numbers() < int32_t(count); }
LONGSKIM_INLINE F32 to_float(I32 x) { return __builtin_convertvector(x, F32); }
LONGSKIM_INLINE F32 abs(F32 x) { return F32(U32(x) & 0x7FFFFFFFU); }
LONGSKIM_INLINE float sum_lanes(F32 x) { return sum_each(x, x, x, x)[0]; }

LONGSKIM_INLINE float largest_lane(F32 x) {
  const auto larger = [](auto a, auto b) { return a > b ? a : b; };
  Four fours[kLanes / 4];
  store(fours, x);
  LONGSKIM_UNROLL
  for (int half = kLanes / 8; half > 0; half /= 2) {
    LONGSKIM_UNROLL
    for (int i = 0; i < half; ++i) fours[i] = larger(fours[i], fours[i + half]);
  }
  return larger(larger(fours[0][0], fours[0][2]), larger(fours[0][1], fours[0][3]));
}

LONGSKIM_INLINE float power_of_two(uint8_t e8m0) {
  return __builtin_bit_cast(float, uint32_t{e8m0} << 23);
}

LONGSKIM_INLINE Four four_powers_of_two(const uint8_t* e8m0) {
  using Words = uint32_t __attribute__((vector_size(16)));
  return Four((Words{} + load<uint32_t>(e8m0)) >> Words{0, 8, 16, 24} << 23 & 0x7F800000U);
}

// exp(x) = power · (1 + fraction), within about one rounding, for x in [-87, 87]. Other x are
// clamped to that range.
struct Exponential {
  F32 power;
  F32 fraction;

  LONGSKIM_INLINE explicit Exponential(F32 x) {
    x = min(splat(87), max(splat(-87), x));
    const I32 n = round_to_int(x * 1.44269504F);
    // ln 2 is split in two, so that the first product is exact.
    const F32 r =
        fma(to_float(n), splat(2.12194440e-4F), fma(to_float(n), splat(-0.693359375F), x));
    constexpr float kInverseFactorials[] = {1.F / 720, 1.F / 120, 1.F / 24, 1.F / 6, 1.F / 2};
    F32 series = splat(1.F / 5040);
    LONGSKIM_UNROLL
    for (const float term : kInverseFactorials) series = fma(series, r, splat(term));
    power = F32((U32(n) + 127U) << 23);
    fraction = fma(series, r * r, r);
  }
};

LONGSKIM_INLINE F32 exp(F32 x) {
  const Exponential e(x);
  return fma(e.power, e.fraction, e.power);
}

LONGSKIM_INLINE F32 sigmoid(F32 x) { return 1.0F / (1.0F + exp(-x)); }

// Through exp(2x) - 1, which keeps small results accurate.
LONGSKIM_INLINE F32 tanh(F32 x) {
  const Exponential e(x + x);
  const F32 less_one = fma(e.power, e.fraction, e.power - 1.0F);
  return less_one / (less_one + 2.0F);
}

// max(x, 0) + ln(1 + u) with u = exp(-|x|), by the series of 2 atanh(u / (2 + u)).
LONGSKIM_INLINE F32 softplus(F32 x) {
  const F32 u = exp(-abs(x));
  const F32 s = u / (u + 2.0F);
  F32 series = splat(2.0F / 15);
  LONGSKIM_UNROLL
  for (int odd = 13; odd > 0; odd -= 2) series = fma(series, s * s, splat(2.0F / float(odd)));
  return fma(series, s, max(F32{}, x));
}

}  // namespace
}  // namespace longskim::cpu
