// Stands in for the toolkit's header, so that an ordinary compiler builds the CUDA module.
#pragma once

#include "cuda/emulator/intrinsics.h"
#include "cuda/emulator/warp.h"

#define __global__
#define __device__
#define __grid_constant__
#define __launch_bounds__(...)

enum cudaError_t {
  cudaSuccess,
  cudaErrorInvalidValue,
  cudaErrorMemoryAllocation,
  cudaErrorInvalidConfiguration,
  cudaErrorNoDevice,
  cudaErrorInvalidDevice,
  cudaErrorInvalidResourceHandle,
  cudaErrorNotReady,
  cudaErrorIllegalState,
  cudaErrorStreamCaptureUnsupported,
};

const char* cudaGetErrorString(cudaError_t status);
cudaError_t cudaGetLastError();

// Devices.

struct cudaDeviceProp {
  char name[256];
  int major, minor;
  int multiProcessorCount;
  size_t sharedMemPerBlockOptin;
};

cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);
cudaError_t cudaSetDevice(int device);

// Streams, events and graphs.

using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
using cudaGraph_t = struct CUgraph_st*;
using cudaGraphExec_t = struct CUgraphExec_st*;

enum { cudaStreamNonBlocking = 1 };
enum { cudaEventDefault = 0, cudaEventDisableTiming = 2 };
enum cudaStreamCaptureMode { cudaStreamCaptureModeThreadLocal = 1 };

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags = 0);

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags);
cudaError_t cudaEventDestroy(cudaEvent_t event);
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream);
cudaError_t cudaEventSynchronize(cudaEvent_t event);
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end);

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph);
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* ready, cudaGraph_t graph,
                                 unsigned long long flags = 0);
cudaError_t cudaGraphLaunch(cudaGraphExec_t ready, cudaStream_t stream);
cudaError_t cudaGraphDestroy(cudaGraph_t graph);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t ready);

// Memory.

enum cudaMemcpyKind { cudaMemcpyDefault = 4 };
enum { cudaHostAllocPortable = 1 };

cudaError_t cudaMemGetInfo(size_t* free, size_t* total);
cudaError_t cudaMalloc(void** memory, size_t bytes);
cudaError_t cudaFree(void* memory);
cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned flags);
cudaError_t cudaFreeHost(void* memory);

cudaError_t cudaMemsetAsync(void* target, int value, size_t bytes, cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream);

// Kernels.

enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
enum cudaLaunchAttributeID { cudaLaunchAttributeProgrammaticStreamSerialization };

struct cudaFuncAttributes {
  int ptxVersion;
};

struct cudaLaunchAttribute {
  cudaLaunchAttributeID id;
  struct {
    int programmaticStreamSerializationAllowed;
  } val;
};

struct cudaLaunchConfig_t {
  dim3 gridDim;
  dim3 blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
  cudaLaunchAttribute* attrs;
  unsigned numAttrs;
};

namespace longskim::emulator {

cudaError_t describe_kernels(cudaFuncAttributes* attributes);
cudaError_t allow_shared_bytes(const void* entry, int bytes);
// Takes ownership of the kernel.
cudaError_t launch(const cudaLaunchConfig_t& config, const void* entry, const Kernel* kernel);

template <class First, class Second>
struct BoundKernel final : Kernel {
  void (*entry)(First, Second);
  First first;
  Second second;

  BoundKernel(void (*function)(First, Second), const First& a, const Second& b)
      : entry(function), first(a), second(b) {}
  void run_thread() const override { entry(first, second); }
  const char* name() const override { return __PRETTY_FUNCTION__; }
};

}  // namespace longskim::emulator

template <class Entry>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, Entry* /*entry*/) {
  return longskim::emulator::describe_kernels(attributes);
}

template <class Entry>
cudaError_t cudaFuncSetAttribute(Entry* entry, cudaFuncAttribute /*attribute*/, int bytes) {
  return longskim::emulator::allow_shared_bytes(reinterpret_cast<const void*>(entry), bytes);
}

// All kernels of the module take two arguments.
template <class First, class Second>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*entry)(First, Second),
                               const First& first, const Second& second) {
  return longskim::emulator::launch(*config, reinterpret_cast<const void*>(entry),
                                    new longskim::emulator::BoundKernel(entry, first, second));
}
