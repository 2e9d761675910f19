// A kernel is a struct that holds its parameters, and has:
//
//   static constexpr int kThreads;             threads in a block, along x
//   static constexpr int kBlocksPerSm;         optional: caps registers so that this many fit
//   struct Shared;                             optional: the type of shared<Shared>()
//   static constexpr bool kHopperOnly = true;  optional: lifts the limit on shared memory
//   __device__ void operator()() const;
//
// From Hopper on, a kernel starts as soon as there is room for it, and then waits for its turn. To
// fetch weights during that time, give it operator()(const Turn&) instead. All its threads must
// then call await_inputs() once, together, before they read anything but weights, write anything,
// or return. Only weights may be read through __ldg or a restricted pointer, as those loads can be
// moved.
#pragma once

#include "kernels/cuda/context.h"
#include "kernels/cuda/instructions/grid.cuh"

namespace longskim::cuda {

// What a block may have on every GPU from Ampere on.
inline constexpr int kSharedLimit = 99 << 10;
inline constexpr int kHopperSharedLimit = 227 << 10;

// The block's shared memory, aligned to 1024 bytes. Kernels declare no __shared__ variables.
template <class Shared>
__device__ Shared& shared() {
  return *static_cast<Shared*>(shared_memory());
}

__device__ inline bool is_first_thread_of_grid() {
  return (threadIdx.x | blockIdx.x | blockIdx.y | blockIdx.z) == 0;
}

__device__ inline void await_inputs(const Turn& turn) {
  if (turn.leads) {
    wait_for_earlier_kernels();
    if (turn.begun_wave && is_first_thread_of_grid()) announce(turn.begun_wave, turn.wave);
  } else {
    await_announcement(turn.begun_wave, turn.wave);
  }
  if (turn.ended_stage != turn.begun_stage && is_first_thread_of_grid()) {
    const unsigned long long now = nanoseconds();
    if (turn.ended_stage) atomicAdd(turn.ended_stage, now);
    if (turn.begun_stage) atomicAdd(turn.begun_stage, -now);
  }
}

template <class Kernel>
constexpr int shared_bytes() {
  if constexpr (requires { typename Kernel::Shared; }) return sizeof(typename Kernel::Shared);
  return 0;
}

template <class Kernel>
constexpr int blocks_per_sm() {
#if __CUDA_ARCH__ >= 1200
  // These multiprocessors have little shared memory. Where it holds only one block, a cap on
  // registers would gain nothing and cause spills.
  if (2 * shared_bytes<Kernel>() > kSharedLimit) return 1;
#endif
  if constexpr (requires { Kernel::kBlocksPerSm; }) return Kernel::kBlocksPerSm;
  return 1;
}

template <class Kernel>
__global__ void __launch_bounds__(Kernel::kThreads, blocks_per_sm<Kernel>())
    kernel_entry(const __grid_constant__ Kernel kernel, const Turn turn) {
  let_next_kernel_start();
  if constexpr (std::is_invocable_v<const Kernel&, const Turn&>) {
    kernel(turn);
  } else {
    await_inputs(turn);
    kernel();
  }
  // So that kernels end in order, and waiting for one is waiting for all before it.
  if (!turn.leads && is_first_thread_of_grid()) outlast_earlier_kernels();
}

template <class Kernel>
struct KernelCall {
  Kernel kernel;
  dim3 grid;

  void operator()(cudaStream_t stream, const Turn& turn) const {
    if constexpr (shared_bytes<Kernel>() > 48 << 10) {
      check(cudaFuncSetAttribute(kernel_entry<Kernel>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                 shared_bytes<Kernel>()),
            "reserving shared memory");
    }
    cudaLaunchAttribute overlap{};
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t config{
        grid, dim3(Kernel::kThreads), shared_bytes<Kernel>(), stream, &overlap, turn.early};
    check(cudaLaunchKernelEx(&config, kernel_entry<Kernel>, kernel, turn), "starting a kernel");
  }
};

// The kernels of one op run in the order of these calls. An empty grid runs nothing.
template <class Kernel>
void launch(Context& context, const Kernel& kernel, int64_t x, int64_t y = 1, int64_t z = 1) {
  constexpr bool kHopperOnly = requires { Kernel::kHopperOnly; };
  static_assert(shared_bytes<Kernel>() <= (kHopperOnly ? kHopperSharedLimit : kSharedLimit));
  LONGSKIM_CHECK(x <= INT32_MAX && y <= UINT16_MAX && z <= UINT16_MAX);
  LONGSKIM_CHECK(!kHopperOnly || context.target.hopper);
  if (x * y * z == 0) return;
  context.launches.add(context.stage, true, KernelCall<Kernel>{kernel, dim3(x, y, z)});
}

}  // namespace longskim::cuda
