#pragma once

#include <arm_neon.h>

#include "kernels/cpu/simd/vector.h"

namespace longskim::cpu {
namespace {

constexpr int kTileTokens = 6;  // times 4 sums, with their operands, fills the 32 registers
constexpr int kKeyBias = 0;

F32 splat(float value) { return vdupq_n_f32(value); }
F32 fma(F32 a, F32 b, F32 c) { return vfmaq_f32(c, a, b); }
F32 max(F32 bound, F32 x) { return vmaxq_f32(bound, x); }
F32 min(F32 bound, F32 x) { return vminq_f32(bound, x); }
I32 round_to_int(F32 x) { return vcvtnq_s32_f32(x); }
uint32_t lane_bits(I32 mask) { return vaddvq_u32(U32(mask) & U32{1, 2, 4, 8}); }

Four sum_each(F32 a, F32 b, F32 c, F32 d) { return vpaddq_f32(vpaddq_f32(a, b), vpaddq_f32(c, d)); }

F32 widen_bf16(const uint8_t* source) {
  return F32(vshll_n_u16(vreinterpret_u16_u8(vld1_u8(source)), 16));
}

F32 widen_f16(const uint8_t* source) { return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(source))); }

F32 widen_fp8(const uint8_t* source) {
  uint32_t bytes;
  __builtin_memcpy(&bytes, source, sizeof bytes);
  const int16x4_t words = vget_low_s16(vshll_n_s8(vcreate_s8(bytes), 7));
  return vcvt_f32_f16(vreinterpret_f16_s16(vand_s16(words, vdup_n_s16(~0x4000))));
}

void widen_fp8_pair(const uint8_t* source, F32* out) {
  const float16x8_t words = vreinterpretq_f16_s16(
      vandq_s16(vshll_n_s8(vreinterpret_s8_u8(vld1_u8(source)), 7), vdupq_n_s16(~0x4000)));
  out[0] = vcvt_f32_f16(vget_low_f16(words));
  out[1] = vcvt_high_f32_f16(words);
}

F32 widen_int8(const uint8_t* source) {
  uint32_t bytes;
  __builtin_memcpy(&bytes, source, sizeof bytes);
  return vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(bytes)))));
}

Bytes look_up(Sixteen table, Bytes indices) { return vqtbl1q_u8(table, indices); }
Sixteen look_up_sixteen(Sixteen table, Sixteen indices) { return look_up(table, indices); }

I32 dot_bytes(I32 sum, Bytes a, Bytes b) { return vdotq_s32(sum, int8x16_t(a), int8x16_t(b)); }

I32 dot_bytes(I32 sum, Bytes a0, Bytes b0, Bytes a1, Bytes b1) {
  return dot_bytes(dot_bytes(sum, a0, b0), a1, b1);
}

I32 dot_signed_bytes(I32 sum, Bytes a, Bytes b) { return dot_bytes(sum, a, b); }

Bytes narrow_to_bytes(const I32 (&lanes)[4]) {
  return vuzp1q_u8(vuzp1q_u8(Bytes(lanes[0]), Bytes(lanes[1])),
                   vuzp1q_u8(Bytes(lanes[2]), Bytes(lanes[3])));
}

}  // namespace
}  // namespace longskim::cpu
