// Runs a grid, one block after another, with a fiber for each thread. A thread runs until it has
// to wait, and a warp gets as far ahead of the others as it can. Blocks and threads are taken
// forwards or backwards by the toss of a coin. So a missing barrier gives wrong results.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cuda/emulator/vector_types.h"

// Those of the running thread.
extern uint3 threadIdx;
extern uint3 blockIdx;
extern dim3 blockDim;
extern dim3 gridDim;

namespace longskim::emulator {

inline constexpr int kLanes = 32;

// A kernel with its arguments.
struct Kernel {
  virtual ~Kernel() = default;
  virtual void run_thread() const = 0;
  virtual const char* name() const = 0;
};

void run_grid(const Kernel& kernel, dim3 grid, dim3 block, size_t shared_bytes);

// The same sequence in every run of a program.
bool toss_coin();

// The rest is for the running thread.

// Names the kernel, the block and the thread, and aborts.
[[noreturn]] void fail(const char* reason);

inline void require_alignment(const void* address, size_t bytes) {
  if (reinterpret_cast<uintptr_t>(address) % bytes != 0) fail("misaligned address");
}

std::byte* block_memory();
bool in_block_memory(const void* start, size_t bytes);

// Waits for all threads that have not returned. Says whether any of them voted yes.
bool sync_block(bool vote);
void arrive_at_barrier(int id, int threads, bool waits);

// Waits for the whole warp. The last lane to come calls `combine`, once, on everybody's operands.
using Combine = void (*)(void* const* operands_by_lane);
void meet_warp(Combine combine, void* operands);

// The target holds rubbish from the start of a copy until its group is awaited.
void start_copy(void* shared, const void* bytes, int count);
void close_copy_group();
void finish_copies(int groups_left_pending);

// Every thread has to say once that it is done waiting for the kernels before.
void note_inputs_awaited();

}  // namespace longskim::emulator
