#ifdef __x86_64__
#include "kernels/cpu/simd/attention_in_int16.h"
#include "kernels/cpu/simd/fp4_keys_on_avx2.h"
#include "kernels/cpu/simd/fp8_on_zen.h"
#include "kernels/cpu/simd/int8_keys_on_avx2.h"
#include "kernels/cpu/simd/nibbles_by_block.h"
#include "kernels/cpu/simd/table.h"

const longskim::cpu::KernelTable longskim::cpu::kAvx2Kernels =
    with_attention_in_int16(with_a_lane_for_each_block(
        with_fp8_on_zen(with_int8_keys_in_runs(with_small_fp4_keys(make_table("avx2"))))));
#endif
