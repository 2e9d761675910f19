// What the parts of the emulated runtime share.
#pragma once

#include <cuda_runtime.h>

#include <mutex>

namespace longskim::emulator {

inline constexpr int kDevices = 2;

// The calling thread's.
int current_device();

// Keeps an error for cudaGetLastError, and returns it.
cudaError_t refuse(cudaError_t status);

// Under AddressSanitizer, makes the memory of the other devices fault. Bit d stands for device d.
void expose_memory(unsigned devices);

// Held during every call that touches memory or streams, and so while kernels run. Between such
// calls, the host cannot reach the memory of any device.
class RuntimeLock {
 public:
  RuntimeLock() { mutex_.lock(); }
  RuntimeLock(const RuntimeLock&) = delete;
  ~RuntimeLock() {
    expose_memory(0);
    mutex_.unlock();
  }

 private:
  static inline std::recursive_mutex mutex_;
};

}  // namespace longskim::emulator
