#ifdef __x86_64__
#include "kernels/cpu/simd/fp8_on_zen.h"
#include "kernels/cpu/simd/table.h"

const longskim::cpu::KernelTable longskim::cpu::kAvx2Kernels = with_fp8_on_zen(make_table("avx2"));
#endif
