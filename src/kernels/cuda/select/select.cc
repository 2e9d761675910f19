#include "base/error.h"
#include "kernels/cuda/kernels.h"

namespace longskim::cuda {

int64_t workspace_bytes(const ops::Select& /*op*/, const Target& /*target*/) { return 0; }
void run(const ops::Select& /*op*/, Context& /*context*/) {
  throw Error("Select has no CUDA form yet");
}

}  // namespace longskim::cuda
