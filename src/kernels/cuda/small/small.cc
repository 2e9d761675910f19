#include "base/error.h"
#include "kernels/cuda/kernels.h"

namespace longskim::cuda {

void run_small(const Op& /*op*/, Context& /*context*/) {
  throw Error("the op has no CUDA form yet");
}

}  // namespace longskim::cuda
