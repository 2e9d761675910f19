// What the parts of the emulated runtime share.
#pragma once

#include <cuda_runtime.h>

#include <mutex>

namespace longskim::emulator {

inline constexpr int kDevices = 2;
inline constexpr size_t kDeviceBytes = size_t{4} << 30;

// The calling thread's.
int current_device();

// Keeps an error for cudaGetLastError, and returns it.
cudaError_t refuse(cudaError_t status);

// Held during every call that touches memory or streams, and so while kernels run.
std::unique_lock<std::recursive_mutex> lock_runtime();

}  // namespace longskim::emulator
