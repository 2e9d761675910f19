// Products of many rows, by cuBLASLt.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/cuda/runtime.h"

struct cublasLtContext;

namespace longskim::cuda {

// For each group, out [tokens, outputs] = x [tokens, depth] times the weights, which are
// [outputs, depth], or [depth, outputs] if transposed. Sums and out are float32.
struct Gemm {
  // The type of x and the weights. kTf32 is float32, of which only 11 bits need count.
  enum class Inputs { kF32, kTf32, kBf16 };

  // Row-major, with distances in elements.
  struct Matrices {
    const void* start;
    int64_t pitch;
    int64_t group_pitch;
  };

  Inputs inputs;
  Matrices weights, x, out;
  int64_t groups, tokens, outputs, depth;
  bool transposed;
  bool adds;  // to what out holds
  std::span<std::byte> workspace;
};

class Blas {
 public:
  void multiply(const Gemm& gemm, cudaStream_t stream);

 private:
  // Made on first use, as that takes a while.
  std::shared_ptr<cublasLtContext> handle_;
};

}  // namespace longskim::cuda
