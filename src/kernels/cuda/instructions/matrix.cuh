// A warp's tensor-core instructions. Every lane must call them together.
//
// With g = lane / 4 and t = lane % 4, a product adds a · b to sums of [16, 8], of which a lane
// holds (g, 2t), (g, 2t + 1), (g + 8, 2t) and (g + 8, 2t + 1). Along the depth, a and b are each
// eight words of 32 bits. a holds word t of rows g and g + 8, then word t + 4 of both. b holds
// words t and t + 4 of column g.
#pragma once

#include "kernels/cuda/instructions/grid.cuh"

namespace longskim::cuda {

#define LONGSKIM_MMA(shape_and_types, kind)                                                        \
  asm("mma.sync.aligned." shape_and_types " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : kind(sums[0]), kind(sums[1]), kind(sums[2]), kind(sums[3])                                 \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))

__device__ inline void mma_bf16(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0,
                                uint32_t b1) {
  LONGSKIM_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
}

__device__ inline void mma_int8(int (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
  LONGSKIM_MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
}

#undef LONGSKIM_MMA

// Four matrices of [8, 8] 16-bit values, from shared memory. Lane l gives the address of row l % 8
// of matrix l / 8, and gets values 2t and 2t + 1 of row g of each.
__device__ inline void load_matrices(uint32_t (&out)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
               : "r"(shared_address(row))
               : "memory");
}

// The same, but a lane gets value g of rows 2t and 2t + 1.
__device__ inline void load_matrices_transposed(uint32_t (&out)[4], const void* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
               : "r"(shared_address(row))
               : "memory");
}

}  // namespace longskim::cuda
