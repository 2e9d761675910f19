// Allocations have their exact size, so that AddressSanitizer sees the first byte past them.
#include <algorithm>
#include <cstdlib>
#include <map>
#include <utility>
#include <vector>

#include "cuda/emulator/devices.h"
#include "cuda/emulator/streams.h"

// Present only under AddressSanitizer.
extern "C" [[gnu::weak, gnu::visibility("default")]] void __asan_poison_memory_region(
    const volatile void* start, size_t bytes);
extern "C" [[gnu::weak, gnu::visibility("default")]] void __asan_unpoison_memory_region(
    const volatile void* start, size_t bytes);

namespace longskim::emulator {
namespace {

// Where memory is, if not on a device.
constexpr int kPinned = -1;
constexpr int kPageable = -2;

constexpr size_t kDeviceBytes = size_t{4} << 30;
constexpr size_t kAlignment = 256;
// So that a huge allocation costs little, only its start is filled with NaN, or guarded.
constexpr size_t kMostBytesFilled = 256 << 20;
constexpr size_t kMostBytesGuarded = 1 << 20;

struct Region {
  size_t bytes;
  int place;
};

auto& regions = *new std::map<const std::byte*, Region>;
size_t used_bytes[kDevices];
unsigned exposed_devices = 0;

const std::byte* bytes_at(const void* memory) { return static_cast<const std::byte*>(memory); }

struct Extent {
  int place;
  bool valid;  // false if it runs off the end of its region
};

Extent locate(const void* start, size_t bytes) {
  auto found = regions.upper_bound(bytes_at(start));
  if (found == regions.begin()) return {kPageable, true};
  const auto& [first, region] = *--found;
  const size_t offset = bytes_at(start) - first;
  if (offset >= region.bytes) return {kPageable, true};
  return {region.place, bytes <= region.bytes - offset};
}

void guard(const void* start, const Region& region, bool exposed) {
  const auto mark = exposed ? __asan_unpoison_memory_region : __asan_poison_memory_region;
  if (mark) mark(start, std::min(region.bytes, kMostBytesGuarded));
}

cudaError_t allocate(void** memory, size_t bytes, int place) {
  const RuntimeLock lock;
  if (this_thread_captures()) return refuse(cudaErrorStreamCaptureUnsupported);
  *memory = nullptr;
  if (bytes == 0) return cudaSuccess;
  if ((place >= 0 && bytes > kDeviceBytes - used_bytes[place]) ||
      posix_memalign(memory, kAlignment, bytes) != 0) {
    return refuse(cudaErrorMemoryAllocation);
  }
  if (place >= 0) used_bytes[place] += bytes;
  std::memset(*memory, 0xFF, std::min(bytes, kMostBytesFilled));
  regions[bytes_at(*memory)] = {bytes, place};
  guard(*memory, {bytes, place}, place < 0);
  return cudaSuccess;
}

// Like the real calls, it first waits for the devices that can reach the memory.
cudaError_t release(void* memory, bool (*is_right_place)(int)) {
  const RuntimeLock lock;
  if (this_thread_captures()) return refuse(cudaErrorStreamCaptureUnsupported);
  if (!memory) return cudaSuccess;
  const auto found = regions.find(bytes_at(memory));
  if (found == regions.end() || !is_right_place(found->second.place)) {
    return refuse(cudaErrorInvalidValue);
  }
  const auto [bytes, place] = found->second;
  for (int device = 0; device < kDevices; ++device) {
    if (place < 0 || place == device) finish_device(device);
  }
  regions.erase(found);
  if (place >= 0) used_bytes[place] -= bytes;
  std::free(memory);
  return cudaSuccess;
}

}  // namespace

void expose_memory(unsigned devices) {
  const unsigned changed = devices ^ std::exchange(exposed_devices, devices);
  if (!changed) return;
  for (const auto& [start, region] : regions) {
    if (region.place >= 0 && (changed >> region.place & 1)) {
      guard(start, region, devices >> region.place & 1);
    }
  }
}

}  // namespace longskim::emulator

using namespace longskim::emulator;

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const RuntimeLock lock;
  *total = kDeviceBytes;
  *free = kDeviceBytes - used_bytes[current_device()];
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  return allocate(memory, bytes, current_device());
}

cudaError_t cudaFree(void* memory) {
  return release(memory, [](int place) { return place >= 0; });
}

cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned /*flags*/) {
  return allocate(memory, bytes, kPinned);
}

cudaError_t cudaFreeHost(void* memory) {
  return release(memory, [](int place) { return place == kPinned; });
}

cudaError_t cudaMemsetAsync(void* target, int value, size_t bytes, cudaStream_t stream) {
  const RuntimeLock lock;
  if (bytes == 0) return cudaSuccess;
  const Extent to = locate(target, bytes);
  if (!to.valid || to.place == kPageable) return refuse(cudaErrorInvalidValue);
  return enqueue(stream, [=] { std::memset(target, value, bytes); });
}

// The call reads a pageable source at once. It returns with the copy done if the target is
// pageable, or if both ends are on the host.
cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  const RuntimeLock lock;
  if (bytes == 0) return cudaSuccess;
  const Extent to = locate(target, bytes);
  const Extent from = locate(source, bytes);
  if (!to.valid || !from.valid) return refuse(cudaErrorInvalidValue);
  const bool live = !is_capturing(stream);
  if (live && from.place == kPageable && to.place >= 0) {
    return enqueue(stream, [=, staged = std::vector(bytes_at(source), bytes_at(source) + bytes)] {
      std::memcpy(target, staged.data(), bytes);
    });
  }
  const cudaError_t status = enqueue(stream, [=] { std::memcpy(target, source, bytes); });
  const bool blocks = to.place == kPageable || (to.place < 0 && from.place < 0);
  return status == cudaSuccess && live && blocks ? cudaStreamSynchronize(stream) : status;
}
