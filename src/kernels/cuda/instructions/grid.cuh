// Shared memory, barriers, the clock, and the order of kernels.
//
// All inline PTX is in this folder. Each file has a twin in tests/cuda/emulator/.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace longskim::cuda {

__device__ inline void* shared_memory() {
  extern __shared__ __align__(1024) uint8_t bytes[];
  return bytes;
}

__device__ inline uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Barrier `id`, from 1 to 15, opens when `threads` have called either of these.
__device__ inline void barrier_wait(int id, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

__device__ inline void barrier_arrive(int id, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

__device__ inline unsigned long long nanoseconds() {
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

// For sm_120, ptxas interleaves independent work until it runs out of registers and spills. It
// moves nothing across this signal to the profiler, which has no other effect.
__device__ inline void limit_interleaving() {
#if __CUDA_ARCH__ >= 1200
  asm volatile("pmevent 0;" ::: "memory");
#endif
}

// Tells other kernels that a count has risen.
__device__ inline void announce(int* count, int value) {
  asm volatile("st.relaxed.gpu.global.s32 [%0], %1;" ::"l"(count), "r"(value) : "memory");
}

// By a whole block. Spins until the count is at least `value`, and then drops what the
// multiprocessor has cached.
__device__ inline void await_announcement(const int* count, int value) {
  for (int seen = -1; threadIdx.x == 0 && seen < value;) {
    asm volatile("ld.acquire.gpu.global.s32 %0, [%1];" : "=r"(seen) : "l"(count) : "memory");
  }
  __syncthreads();
}

// Before Hopper, kernels never overlap, and these do nothing.
__device__ inline void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// The same, as the last thing that a thread does.
__device__ inline void outlast_earlier_kernels() { wait_for_earlier_kernels(); }

__device__ inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

}  // namespace longskim::cuda
