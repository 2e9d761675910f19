#pragma once

#include "kernels/cpu/simd/attention.h"
#include "kernels/cpu/simd/delta_rule.h"
#include "kernels/cpu/simd/elementwise.h"
#include "kernels/cpu/simd/indexer.h"
#include "kernels/cpu/simd/matmul.h"
#include "kernels/cpu/simd/probes.h"
#include "kernels/cpu/simd/weighted_sums.h"

namespace longskim::cpu {
namespace {

// Evaluated by the compiler: no instruction of this set may run before the processor is checked.
consteval KernelTable make_table(const char* name) {
#ifdef __AVX512BF16__
  using HalfDot = Bf16Dot;
#else
  using HalfDot = Float32Dot;
#endif
  const KeyKernels byte_keys{
      .key_bias = kKeyBias, .unpack = unpack_keys, .score = score_keys_as<PlainKeys<I32>>};
  return {.name = name,
          .lanes = kLanes,
          .f32 = matmul_kernels<F32Row, Float32Dot>(),
          .f16 = matmul_kernels<F16Row, Float32Dot>(),
          .bf16 = matmul_kernels<Bf16Row, HalfDot>(),
          .fp8 = matmul_kernels<Fp8Row, HalfDot>(),
          .fp4 = matmul_kernels<Fp4Row, Fp4Dot>(),
          .int4 = matmul_kernels<Int4Row, Fp4Dot>(),
          .int8 = matmul_kernels<Int8Row, Int8Dot>(),
          .weighted_sums = weighted_sums<Float32Dot>,
          .norm = norm,
          .glu = glu,
          .blend = blend,
          .multiply_add = multiply_add,
          .silu = silu,
          .decay = decay,
          .delta_rule = delta_rule,
          .float32_attention = kFloat32Attention,
          .narrow_attention = kFloat32Attention,
          .float32_keys = {.score = score_keys_as<PlainKeys<F32>>},
          .byte_keys = byte_keys,
          .fp4_keys = byte_keys,
          .turn_keys = turn_keys,
          .score_turned_keys = score_turned_keys,
          .find_above = find_above,
          .read_memory = read_memory,
          .multiply_float32 = multiply_floats<Float32Dot>,
          .multiply_narrow = multiply_floats<HalfDot>,
          .multiply_bytes = multiply_bytes};
}

}  // namespace
}  // namespace longskim::cpu
