#include "kernels/cuda/kernels.h"
#include "kernels/cuda/launch.cuh"

namespace longskim::cuda {
namespace {

struct Nothing {
  static constexpr int kThreads = 32;

  __device__ void operator()() const {}
};

}  // namespace

void run_nothing(Context& context) { launch(context, Nothing{}, 1); }

int loaded_architecture() {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel_entry<Nothing>), "loading the kernels");
  return attributes.ptxVersion;
}

}  // namespace longskim::cuda
