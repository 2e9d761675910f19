// A fixture that runs lambdas as kernels, and calls the emulated runtime directly.
#pragma once

#include <gtest/gtest.h>

#include <vector>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/warp.cuh"

namespace longskim::cuda {

class Emulator : public testing::Test {
 protected:
  static constexpr int kThreads = 2 * kWarp;

  struct Words {
    alignas(16) uint32_t words[4 * kThreads];
  };

  template <class Body, class SharedMemory>
  struct Lambda {
    static constexpr int kThreads = Emulator::kThreads;
    using Shared = SharedMemory;

    Body body;

    void operator()() const { body(); }
  };

  ~Emulator() override {
    for (void* memory : allocations_) cudaFree(memory);
    for (const cudaStream_t stream : streams_) cudaStreamDestroy(stream);
    cudaSetDevice(0);
  }

  static void must(cudaError_t status) { check(status, "testing the emulator"); }
  static uint32_t* shared_words() { return shared<Words>().words; }

  cudaStream_t new_stream() {
    must(cudaStreamCreateWithFlags(&streams_.emplace_back(), cudaStreamNonBlocking));
    return streams_.back();
  }

  uint32_t* device_words(size_t count) {
    must(cudaMalloc(&allocations_.emplace_back(), 4 * count));
    return static_cast<uint32_t*>(allocations_.back());
  }

  template <class Shared = Words, class Body>
  static void start(cudaStream_t stream, const Body& body, int blocks = 1) {
    KernelCall<Lambda<Body, Shared>>{{body}, dim3(blocks)}(stream, {});
  }

  template <class Body>
  void run(const Body& body, int blocks = 1) {
    start(stream_, body, blocks);
    must(cudaStreamSynchronize(stream_));
  }

  // The number of threads, in all blocks, for which `holds` is false.
  template <class Condition>
  int failures(const Condition& holds, int blocks = 8) {
    int count = 0;
    run([&] { atomicAdd(&count, !holds()); }, blocks);
    return count;
  }

  std::vector<void*> allocations_;
  std::vector<cudaStream_t> streams_;
  cudaStream_t stream_ = new_stream();
};

}  // namespace longskim::cuda
