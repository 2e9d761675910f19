#ifdef __x86_64__
#include "kernels/cpu/simd/fp8_on_zen.h"
#include "kernels/cpu/simd/table.h"

constinit const longskim::cpu::KernelTable longskim::cpu::kAvx2Kernels = []() consteval {
  KernelTable table = make_table("avx2");
  table.fp8.float32.multiply = table.fp8.narrow.multiply = multiply_fp8;
  return table;
}
();
#endif
