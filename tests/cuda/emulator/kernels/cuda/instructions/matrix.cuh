// The twin of src/kernels/cuda/instructions/matrix.cuh.
#pragma once

#include "kernels/cuda/instructions/grid.cuh"

namespace longskim::cuda {

void mma_bf16(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1);
void mma_int8(int (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1);

void load_matrices(uint32_t (&out)[4], const void* row);
void load_matrices_transposed(uint32_t (&out)[4], const void* row);

}  // namespace longskim::cuda
