// One GPU, as the CUDA module offers it to the program. Nothing here needs CUDA's headers.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/stage_timer.h"
#include "base/stored_matrix.h"
#include "kernels/ops.h"
#include "kernels/precision.h"

namespace longskim::gpu {

struct DeviceInfo {
  std::string name;
  int capability = 0;  // as in 90 for 9.0
  int64_t free_bytes = 0;
};

// Ops and copies take effect in the order of the calls, by the time that wait() returns.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;

  // Aligned to 256 bytes. release() waits for the ops that may use the memory.
  virtual Address allocate(int64_t bytes) = 0;
  virtual void release(Address address) = 0;

  // Host memory that ops can read and write across the bus, at the same address.
  virtual Address allocate_pinned(int64_t bytes) = 0;
  virtual void release_pinned(Address address) = 0;

  // Between any two kinds of memory.
  virtual void copy(Address target, Address source, int64_t bytes) = 0;

  // The matrix is in this device's memory, as stored, with its values and scales each aligned to
  // 256 bytes. An expert whose values are null is elsewhere: its rows of output are left alone.
  virtual void bind(int32_t weight_id, const StoredMatrix& matrix) = 0;

  virtual int64_t workspace_bytes(const Op& op) const = 0;
  virtual void set_workspace(Address address, int64_t bytes) = 0;

  // Ops are held until flush() or any other call that needs them, and then start together.
  virtual void submit(const Op& op) = 0;
  virtual void flush() = 0;
  virtual void wait() = 0;

  virtual StageTimes take_stage_times() = 0;
};

// What the module exports, from the function named kEntryPoint.
class Module {
 public:
  static constexpr const char* kEntryPoint = "longskim_cuda_module";

  virtual ~Module() = default;

  // Throws Error, with the reason, if there is none.
  virtual int device_count() const = 0;
  virtual std::unique_ptr<Device> open(int index, Precision precision) const = 0;
};

// Loads the module on first use. Throws Error, with the reason, if that fails.
const Module& cuda_module();

}  // namespace longskim::gpu
