#pragma once

// Marks a function that CUDA kernels call too. A constexpr one needs no mark.
#ifdef __CUDACC__
#define LONGSKIM_ANYWHERE __host__ __device__ inline
#else
#define LONGSKIM_ANYWHERE inline
#endif
