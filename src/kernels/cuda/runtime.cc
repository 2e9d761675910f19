#include "kernels/cuda/runtime.h"

#include "base/error.h"

namespace longskim::cuda {

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or the next call would report it again
  throw Error("CUDA failed while {}: {}", doing, cudaGetErrorString(status));
}

}  // namespace longskim::cuda
