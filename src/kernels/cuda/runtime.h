// Errors and ownership for calls to the CUDA runtime.
#pragma once

#include <cuda_runtime.h>

#include <memory>

namespace longskim::cuda {

// Throws Error. It is not inline, since nvcc cannot compile every version of fmt.
void check(cudaError_t status, const char* doing);

template <auto kDestroy>
struct Destroy {
  template <class T>
  void operator()(T* handle) const {
    kDestroy(handle);
  }
};

template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<kDestroy>>;

}  // namespace longskim::cuda
