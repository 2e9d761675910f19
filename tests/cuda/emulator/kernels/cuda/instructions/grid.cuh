// The twin of src/kernels/cuda/instructions/grid.cuh.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <ctime>

namespace longskim::cuda {

inline void* shared_memory() { return emulator::block_memory(); }

inline uint32_t shared_address(const void* pointer) {
  if (!emulator::in_block_memory(pointer, 0)) emulator::fail("an address is outside shared memory");
  return static_cast<const std::byte*>(pointer) - emulator::block_memory();
}

inline void barrier_wait(int id, int threads) { emulator::arrive_at_barrier(id, threads, true); }

inline void barrier_arrive(int id, int threads) {
  __syncwarp();  // a warp arrives as one, so no lane can come twice before another comes once
  emulator::arrive_at_barrier(id, threads, false);
}

inline unsigned long long nanoseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1'000'000'000ull + now.tv_nsec;
}

// On a GPU, those that wait for `value` would have gone ahead already. Zero starts the count anew.
inline void announce(int* count, int value) {
  if (value > 0 && *count >= value)
    emulator::fail("a count is raised to what it has reached before");
  *count = value;
}

// Kernels run one after another here, so no later one could raise it.
inline void await_announcement(const int* count, int value) {
  if (*count < value) emulator::fail("a kernel waits for a count that no earlier one has raised");
  emulator::note_inputs_awaited();
  __syncthreads();
}

inline void limit_interleaving() {}
inline void wait_for_earlier_kernels() { emulator::note_inputs_awaited(); }
inline void outlast_earlier_kernels() {}
inline void let_next_kernel_start() {}

}  // namespace longskim::cuda
