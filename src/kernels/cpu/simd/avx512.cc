#ifdef __x86_64__
#include "kernels/cpu/simd/nibbles_by_block.h"
#include "kernels/cpu/simd/table.h"

const longskim::cpu::KernelTable longskim::cpu::kAvx512Kernels =
    with_a_lane_for_each_block(make_table("avx512"));
#endif
