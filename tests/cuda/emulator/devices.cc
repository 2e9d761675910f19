// Two small GPUs: a Hopper, and an Ampere with a consumer card's shared memory.
#include "cuda/emulator/devices.h"

#include <cstdlib>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "cuda/emulator/streams.h"

namespace longskim::emulator {
namespace {

constexpr cudaDeviceProp kModels[kDevices] = {{"emulated Hopper", 9, 0, 4, 227 << 10},
                                              {"emulated Ampere", 8, 0, 4, 99 << 10}};
constexpr size_t kDefaultSharedBytes = 48 << 10;

thread_local int selected_device = 0;
thread_local cudaError_t last_error = cudaSuccess;

std::map<std::pair<int, const void*>, size_t> allowed_shared_bytes;  // by device and kernel
int launches_until_refusal = 0;

// The list in CUDA_VISIBLE_DEVICES ends at its first entry that is not a device.
const std::vector<cudaDeviceProp>& visible_devices() {
  static const auto& devices = *[] {
    const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
    auto* found = new std::vector<cudaDeviceProp>;
    for (list = list ? list : "0,1"; found->size() < kDevices; list += 2) {
      if (*list < '0' || *list >= '0' + kDevices || (list[1] && list[1] != ',')) break;
      found->push_back(kModels[*list - '0']);
      if (!list[1]) break;
    }
    return found;
  }();
  return devices;
}

cudaError_t check_device(int device) {
  if (visible_devices().empty()) return refuse(cudaErrorNoDevice);
  return device >= 0 && device < std::ssize(visible_devices()) ? cudaSuccess
                                                               : refuse(cudaErrorInvalidDevice);
}

}  // namespace

int current_device() { return selected_device; }

cudaError_t refuse(cudaError_t status) { return last_error = status; }

cudaError_t describe_kernels(cudaFuncAttributes* attributes) {
  attributes->ptxVersion = 10 * visible_devices().at(selected_device).major;
  return cudaSuccess;
}

cudaError_t allow_shared_bytes(const void* entry, int bytes) {
  const RuntimeLock lock;
  if (bytes > visible_devices().at(selected_device).sharedMemPerBlockOptin) {
    return refuse(cudaErrorInvalidValue);
  }
  allowed_shared_bytes[{selected_device, entry}] = bytes;
  return cudaSuccess;
}

cudaError_t launch(const cudaLaunchConfig_t& config, const void* entry, const Kernel* kernel) {
  const RuntimeLock lock;
  const std::shared_ptr<const Kernel> owned(kernel);
  const dim3 grid = config.gridDim, block = config.blockDim;
  const unsigned threads = block.x * block.y * block.z;
  if (threads == 0 || threads > 1024 || grid.x == 0 || grid.x > INT32_MAX || grid.y == 0 ||
      grid.y > UINT16_MAX || grid.z == 0 || grid.z > UINT16_MAX) {
    return refuse(cudaErrorInvalidConfiguration);
  }
  if (launches_until_refusal > 0 && --launches_until_refusal == 0) {
    return refuse(cudaErrorMemoryAllocation);
  }
  const size_t shared_bytes = config.dynamicSmemBytes;
  if (shared_bytes > kDefaultSharedBytes &&
      shared_bytes > allowed_shared_bytes[{selected_device, entry}]) {
    return refuse(cudaErrorInvalidValue);
  }
  return enqueue_kernel(config.stream, [=] { run_grid(*owned, grid, block, shared_bytes); });
}

}  // namespace longskim::emulator

using namespace longskim::emulator;

// For tests, which find it by name: the nth launch from now fails.
extern "C" [[gnu::visibility("default")]] void refuse_launch(int nth) {
  launches_until_refusal = nth;
}

const char* cudaGetErrorString(cudaError_t status) {
  switch (status) {
    case cudaSuccess:
      return "no error";
    case cudaErrorInvalidValue:
      return "invalid argument";
    case cudaErrorMemoryAllocation:
      return "out of memory";
    case cudaErrorInvalidConfiguration:
      return "invalid configuration argument";
    case cudaErrorNoDevice:
      return "no CUDA-capable device is detected";
    case cudaErrorInvalidDevice:
      return "invalid device ordinal";
    case cudaErrorInvalidResourceHandle:
      return "invalid resource handle";
    case cudaErrorNotReady:
      return "device not ready";
    case cudaErrorIllegalState:
      return "not possible in the present state";
    case cudaErrorStreamCaptureUnsupported:
      return "not permitted while a stream is capturing";
  }
  return "unknown error";
}

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = static_cast<int>(visible_devices().size());
  return check_device(0);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  if (const cudaError_t error = check_device(device)) return error;
  *properties = visible_devices()[device];
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (const cudaError_t error = check_device(device)) return error;
  selected_device = device;
  return cudaSuccess;
}
