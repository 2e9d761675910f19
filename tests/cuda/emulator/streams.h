// A stream is a queue that runs only when a call waits for it, and only as far as that call needs.
// So results that nobody has waited for are not there. A stream that another one waits for
// sometimes runs on as far as it may, which shows up buffers that are reused too soon.
#pragma once

#include <cuda_runtime.h>

#include <functional>

namespace longskim::emulator {

using Work = std::function<void()>;

// For a copy, which reaches the memory of every device.
cudaError_t enqueue(cudaStream_t stream, Work work);
// For a kernel or a library call. The stream and the memory must be of the current device.
cudaError_t enqueue_kernel(cudaStream_t stream, Work work);

bool is_capturing(cudaStream_t stream);
// Allocation is forbidden then.
bool this_thread_captures();

void finish_device(int device);

}  // namespace longskim::emulator
