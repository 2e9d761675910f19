#include "base/error.h"
#include "kernels/cuda/kernels.h"

namespace longskim::cuda {

int64_t workspace_bytes(const ops::DeltaRule& /*op*/, const Target& /*target*/) { return 0; }
void run(const ops::DeltaRule& /*op*/, Context& /*context*/) {
  throw Error("DeltaRule has no CUDA form yet");
}

}  // namespace longskim::cuda
