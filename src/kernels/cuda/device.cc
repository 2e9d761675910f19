// The module's entry point, and each GPU's memory and streams.
#include "kernels/gpu/device.h"

#include "kernels/cuda/op_queue.h"

namespace longskim::cuda {
namespace {

using access::pointer;

Address address_of(const void* memory) {
  return static_cast<Address>(reinterpret_cast<uintptr_t>(memory));
}

cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  return stream;
}

class CudaDevice final : public gpu::Device {
 public:
  CudaDevice(int index, gpu::DeviceInfo info, const Target& target)
      : index_(index),
        info_(std::move(info)),
        stream_(new_stream()),
        queue_(target, stream_.get()) {}

  const gpu::DeviceInfo& info() const override { return info_; }

  Address allocate(int64_t bytes) override {
    select();
    void* memory = nullptr;
    check(cudaMalloc(&memory, bytes), "allocating GPU memory");
    return address_of(memory);
  }
  void release(Address address) override {
    flush();
    cudaFree(pointer(address));
  }

  Address allocate_pinned(int64_t bytes) override {
    select();
    void* memory = nullptr;
    check(cudaHostAlloc(&memory, bytes, cudaHostAllocPortable), "pinning host memory");
    return address_of(memory);
  }
  void release_pinned(Address address) override {
    flush();
    cudaFreeHost(pointer(address));
  }

  void copy(Address target, Address source, int64_t bytes) override {
    flush();
    check(
        cudaMemcpyAsync(pointer(target), pointer(source), bytes, cudaMemcpyDefault, stream_.get()),
        "copying");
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

  const int index_;
  const gpu::DeviceInfo info_;
  const Owned<cudaStream_t, cudaStreamDestroy> stream_;
  OpQueue queue_;
};

class CudaModule final : public gpu::Module {
 public:
  int device_count() const override {
    int count = 0;
    check(cudaGetDeviceCount(&count), "looking for a GPU");
    return count;
  }

  std::unique_ptr<gpu::Device> open(int index, Precision precision) const override {
    check(cudaSetDevice(index), "selecting a GPU");
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, index), "describing a GPU");
    size_t free = 0;
    size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "measuring GPU memory");
    const int capability = 10 * properties.major + properties.minor;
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
