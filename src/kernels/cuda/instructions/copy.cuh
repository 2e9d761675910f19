// Loads that do not stall a thread. Addresses are aligned to the size moved.
#pragma once

#include "kernels/cuda/instructions/grid.cuh"

namespace longskim::cuda {

// Starts to copy 4, 8 or 16 bytes into shared memory. If not `valid`, reads nothing and writes
// zero.
template <int kBytes>
__device__ void copy_async(void* shared, const void* global, bool valid = true) {
  const int read = valid ? kBytes : 0;
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)),
                 "l"(global), "r"(read)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared_address(shared)),
                 "l"(global), "n"(kBytes), "r"(read)
                 : "memory");
  }
}

enum class Readers { kOne, kSeveral };

// The same for 16 bytes of weights, which memory is asked for 256 bytes at a time. Those that one
// block alone reads are the first to leave the cache, which so keeps code and small tensors.
template <Readers kReaders>
__device__ void stream_async(void* shared, const void* global) {
  uint64_t policy;
  if constexpr (kReaders == Readers::kOne) {
    asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  } else {
    asm("createpolicy.fractional.L2::evict_normal.b64 %0, 1.0;" : "=l"(policy));
  }
  asm volatile("cp.async.cg.shared.global.L2::cache_hint.L2::256B [%0], [%1], 16, %2;" ::"r"(
                   shared_address(shared)),
               "l"(global), "l"(policy)
               : "memory");
}

// Closes a group of this thread's copies.
__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all but this thread's latest kPending groups. Other threads need a barrier as well.
template <int kPending>
__device__ void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

__device__ inline void prefetch_to_l2(const void* global) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
}

}  // namespace longskim::cuda
