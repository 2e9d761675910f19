// The twin of src/kernels/cuda/instructions/copy.cuh.
#pragma once

#include "kernels/cuda/instructions/grid.cuh"

namespace longskim::cuda {

// Not inline, for a faster build. The read is here so that the sanitizers see it.
template <int kBytes>
[[gnu::noinline]] void copy_async(void* shared, const void* global, bool valid = true) {
  static_assert(kBytes == 4 || kBytes == 8 || kBytes == 16);
  emulator::require_alignment(shared, kBytes);
  std::byte bytes[kBytes] = {};
  if (valid) {
    emulator::require_alignment(global, kBytes);
    std::memcpy(bytes, global, kBytes);
  }
  emulator::start_copy(shared, bytes, kBytes);
}

enum class Readers { kOne, kSeveral };

template <Readers kReaders>
void stream_async(void* shared, const void* global) {
  copy_async<16>(shared, global);
}

inline void commit_copies() { emulator::close_copy_group(); }

template <int kPending>
void await_copies() {
  emulator::finish_copies(kPending);
}

inline void prefetch_to_l2(const void* /*global*/) {}

}  // namespace longskim::cuda
