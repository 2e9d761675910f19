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

// Of an allocation, and of a weight's values and scales.
inline constexpr int64_t kAlignment = 256;

inline Address address_of(const void* pointer) {
  return static_cast<Address>(reinterpret_cast<uintptr_t>(pointer));
}

struct DeviceInfo {
  std::string name;
  int capability = 0;  // as in 90 for 9.0
  int64_t free_bytes = 0;
};

// A device works through both at once. Each keeps the order of the calls.
enum class Lane { kOps, kWeights };

// A point in a lane. One that was never recorded counts as reached.
class Event {
 public:
  virtual ~Event() = default;

  virtual void wait() const = 0;

  // Both must be timed events of one device. Waits for this one.
  virtual double seconds_since(const Event& earlier) const = 0;
};

// What is in the lane of ops has taken effect by the time that wait() returns.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;

  // release() waits for the ops that may use the memory.
  virtual Address allocate(int64_t bytes) = 0;
  virtual void release(Address address) = 0;

  // Host memory that ops can read and write across the bus, at the same address.
  virtual Address allocate_pinned(int64_t bytes) = 0;
  virtual void release_pinned(Address address) = 0;

  // Between any two kinds of memory.
  virtual void copy(Address target, Address source, int64_t bytes, Lane lane) = 0;

  virtual std::unique_ptr<Event> make_event(bool timed) = 0;
  virtual void record(Event& event, Lane lane) = 0;

  // Holds the lane back until the event's latest record, which may be on another device.
  virtual void await(const Event& event, Lane lane) = 0;

  // The matrix is in this device's memory, as stored. An expert whose values are null is
  // elsewhere: its rows of output are left alone.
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

  // Both throw Error, with the reason, where there is no such GPU or our kernels cannot run on it.
  virtual int device_count() const = 0;
  virtual std::unique_ptr<Device> open(int index, Precision precision) const = 0;
};

// Loads the module on first use. Throws Error, with the reason, if that fails.
const Module& cuda_module();

}  // namespace longskim::gpu
