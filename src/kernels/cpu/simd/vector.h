// Vector types, and the few operations that each instruction set's header must supply.
//
// Everything in simd/ has internal linkage and calls no inline function from outside it, since each
// file that includes it is compiled for another processor.
#pragma once

#include <cstdint>

#include "kernels/cpu/kernel_table.h"

#define LONGSKIM_INLINE inline __attribute__((always_inline))
#define LONGSKIM_UNROLL _Pragma("GCC unroll 16")

namespace longskim::cpu {
namespace {

#if defined(__AVX512F__)
constexpr int64_t kBytes = 64;
#elif defined(__AVX2__)
constexpr int64_t kBytes = 32;
#else
constexpr int64_t kBytes = 16;
#endif
constexpr int64_t kLanes = kBytes / 4;

using F32 = float __attribute__((vector_size(kBytes)));
using I32 = int32_t __attribute__((vector_size(kBytes)));
using U32 = uint32_t __attribute__((vector_size(kBytes)));
using Bytes = uint8_t __attribute__((vector_size(kBytes)));
using Four = float __attribute__((vector_size(16)));
using Sixteen = uint8_t __attribute__((vector_size(16)));

LONGSKIM_INLINE F32 splat(float value);
LONGSKIM_INLINE F32 fma(F32 a, F32 b, F32 c);  // a · b + c, rounded once
LONGSKIM_INLINE F32 max(F32 bound, F32 x);     // both pass a NaN in x through
LONGSKIM_INLINE F32 min(F32 bound, F32 x);
LONGSKIM_INLINE I32 round_to_int(F32 x);
LONGSKIM_INLINE uint32_t lane_bits(I32 mask);  // of a comparison: lane i gives bit i

// The sum of each argument's lanes, by the same tree for all four.
LONGSKIM_INLINE Four sum_each(F32 a, F32 b, F32 c, F32 d);

// kLanes values from any address. FP8 comes out divided by kFp8Gain: it is read as a float16.
LONGSKIM_INLINE F32 widen_bf16(const uint8_t* source);
LONGSKIM_INLINE F32 widen_f16(const uint8_t* source);
LONGSKIM_INLINE F32 widen_fp8(const uint8_t* source);
LONGSKIM_INLINE void widen_fp8_pair(const uint8_t* source, F32* out);  // twice as many
LONGSKIM_INLINE F32 widen_int8(const uint8_t* source);
constexpr float kFp8Gain = 256;

// table[index] for each byte, with indices below 16.
LONGSKIM_INLINE Bytes look_up(Sixteen table, Bytes indices);
LONGSKIM_INLINE Sixteen look_up_sixteen(Sixteen table, Sixteen indices);

// Adds to each lane the products of its four bytes. `a` is unsigned on x86 and signed on Arm, and
// `b` is signed. Exact while |a · b| < 2^14, and in the second form 2^13.
LONGSKIM_INLINE I32 dot_bytes(I32 sum, Bytes a, Bytes b);
LONGSKIM_INLINE I32 dot_bytes(I32 sum, Bytes a0, Bytes b0, Bytes a1, Bytes b1);

// The same for any signed bytes but -128, except that it may also add what it would for a = 0.
LONGSKIM_INLINE I32 dot_signed_bytes(I32 sum, Bytes a, Bytes b);

// The lanes of the four, in order, each of which fits a signed byte.
LONGSKIM_INLINE Bytes narrow_to_bytes(const I32 (&lanes)[4]);

}  // namespace
}  // namespace longskim::cpu
