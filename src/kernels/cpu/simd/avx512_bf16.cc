#ifdef __x86_64__
#include "kernels/cpu/simd/attention_in_bf16.h"
#include "kernels/cpu/simd/fp8_by_table.h"
#include "kernels/cpu/simd/nibbles_by_block.h"
#include "kernels/cpu/simd/table.h"

const longskim::cpu::KernelTable longskim::cpu::kAvx512Bf16Kernels = with_fp8_by_table(
    with_attention_in_bf16(with_a_lane_for_each_block(make_table("avx512-bf16"))));
#endif
