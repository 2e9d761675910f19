#include "base/error.h"
#include "kernels/cuda/kernels.h"

namespace longskim::cuda {

int64_t workspace_bytes(const ops::Matmul& /*op*/, const Target& /*target*/) { return 0; }
void run(const ops::Matmul& /*op*/, Context& /*context*/) {
  throw Error("Matmul has no CUDA form yet");
}

int64_t workspace_bytes(const ops::MatmulTransposed& /*op*/, const Target& /*target*/) { return 0; }
void run(const ops::MatmulTransposed& /*op*/, Context& /*context*/) {
  throw Error("MatmulTransposed has no CUDA form yet");
}

int64_t workspace_bytes(const ops::ExpertMatmul& /*op*/, const Target& /*target*/) { return 0; }
void run(const ops::ExpertMatmul& /*op*/, Context& /*context*/) {
  throw Error("ExpertMatmul has no CUDA form yet");
}

}  // namespace longskim::cuda
