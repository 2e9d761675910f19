// The module's entry point, and each GPU's memory and streams.
#include "kernels/gpu/device.h"

#include <exception>
#include <utility>

#include "base/error.h"
#include "kernels/cuda/op_queue.h"

namespace longskim::cuda {
namespace {

using access::pointer;
using gpu::address_of;
using gpu::Lane;

constexpr int kAmpere = 80;

cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  return stream;
}

class CudaEvent final : public gpu::Event {
 public:
  explicit CudaEvent(bool timed) {
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, timed ? cudaEventDefault : cudaEventDisableTiming),
          "creating an event");
    event_.reset(event);
  }

  static cudaEvent_t of(const Event& event) {
    return static_cast<const CudaEvent&>(event).event_.get();
  }

  void wait() const override { check(cudaEventSynchronize(event_.get()), "running kernels"); }

  double seconds_since(const Event& earlier) const override {
    wait();
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, of(earlier), event_.get()), "reading a time");
    return 1e-3 * milliseconds;
  }

 private:
  Owned<cudaEvent_t, cudaEventDestroy> event_;
};

class CudaDevice final : public gpu::Device {
 public:
  CudaDevice(int index, gpu::DeviceInfo info, const Target& target)
      : index_(index),
        info_(std::move(info)),
        stream_(new_stream()),
        weight_stream_(new_stream()),
        queue_(target, stream_.get()) {}

  const gpu::DeviceInfo& info() const override { return info_; }

  Address allocate(int64_t bytes) override {
    select();
    void* memory = nullptr;
    check(cudaMalloc(&memory, bytes), "allocating GPU memory");
    return address_of(memory);
  }
  void release(Address address) override {
    wait_in_destructor();
    cudaFree(pointer(address));
  }

  Address allocate_pinned(int64_t bytes) override {
    select();
    void* memory = nullptr;
    check(cudaHostAlloc(&memory, bytes, cudaHostAllocPortable), "pinning host memory");
    return address_of(memory);
  }
  void release_pinned(Address address) override {
    wait_in_destructor();
    cudaFreeHost(pointer(address));
  }

  void copy(Address target, Address source, int64_t bytes, Lane lane) override {
    check(cudaMemcpyAsync(pointer(target), pointer(source), bytes, cudaMemcpyDefault, end_of(lane)),
          "copying");
  }

  std::unique_ptr<gpu::Event> make_event(bool timed) override {
    select();
    return std::make_unique<CudaEvent>(timed);
  }
  void record(gpu::Event& event, Lane lane) override {
    check(cudaEventRecord(CudaEvent::of(event), end_of(lane)), "recording an event");
  }
  void await(const gpu::Event& event, Lane lane) override {
    check(cudaStreamWaitEvent(end_of(lane), CudaEvent::of(event), 0), "ordering streams");
  }

  void bind(int32_t weight_id, const StoredMatrix& matrix) override {
    select();
    queue_.bind(weight_id, matrix);
  }

  int64_t workspace_bytes(const Op& op) const override { return queue_.workspace_bytes(op); }
  void set_workspace(Address address, int64_t bytes) override {
    select();
    queue_.set_workspace(address, bytes);
  }

  void submit(const Op& op) override { queue_.submit(op); }
  void flush() override {
    if (postponed_) std::rethrow_exception(std::exchange(postponed_, nullptr));
    select();
    queue_.flush();
  }
  void wait() override {
    flush();
    check(cudaStreamSynchronize(stream_.get()), "running kernels");
  }

  StageTimes take_stage_times() override {
    flush();
    return queue_.take_stage_times();
  }

 private:
  void select() const { check(cudaSetDevice(index_), "selecting a GPU"); }

  // Held ops start in either case, so that they run while the caller is busy with the other lane.
  cudaStream_t end_of(Lane lane) {
    flush();
    return lane == Lane::kOps ? stream_.get() : weight_stream_.get();
  }

  // cudaFree may wait by itself, but does not promise to.
  void wait_in_destructor() noexcept {
    try {
      wait();
      check(cudaStreamSynchronize(weight_stream_.get()), "copying weights");
    } catch (...) {
      postponed_ = std::current_exception();
    }
  }

  const int index_;
  const gpu::DeviceInfo info_;
  const Owned<cudaStream_t, cudaStreamDestroy> stream_, weight_stream_;
  OpQueue queue_;
  std::exception_ptr postponed_;
};

class CudaModule final : public gpu::Module {
 public:
  int device_count() const override {
    int count = 0;
    check(cudaGetDeviceCount(&count), "looking for a GPU");
    return count;
  }

  std::unique_ptr<gpu::Device> open(int index, Precision precision) const override {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, index), "describing a GPU");
    const int capability = 10 * properties.major + properties.minor;
    if (capability < kAmpere) {
      throw Error("{} is older than Ampere: found compute capability {}.{}, expected 8.0 or later",
                  properties.name, properties.major, properties.minor);
    }
    check(cudaSetDevice(index), "selecting a GPU");
    size_t free = 0;
    size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "measuring GPU memory");
    const int code = loaded_architecture();
    return std::make_unique<CudaDevice>(
        index, gpu::DeviceInfo{properties.name, capability, static_cast<int64_t>(free)},
        Target{precision, properties.multiProcessorCount, code, capability == 90 && code == 90});
  }
};

}  // namespace
}  // namespace longskim::cuda

extern "C" __attribute__((visibility("default"))) const longskim::gpu::Module*
longskim_cuda_module() {
  static const longskim::cuda::CudaModule module;
  return &module;
}
