#include "base/error.h"
#include "kernels/cuda/kernels.h"

namespace longskim::cuda {

int64_t workspace_bytes(const ops::Attend& /*op*/, const Target& /*target*/) { return 0; }
void run(const ops::Attend& /*op*/, Context& /*context*/) {
  throw Error("Attend has no CUDA form yet");
}

}  // namespace longskim::cuda
