// Sums and maxima across lanes, in a fixed order. Every lane of the warp must call them.
#pragma once

#include <cuda_runtime.h>

namespace longskim::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = 0xFFFFFFFF;

__device__ inline int lane_index() { return static_cast<int>(threadIdx.x % kWarp); }
__device__ inline int warp_index() { return static_cast<int>(threadIdx.x / kWarp); }

// How many of a mask's lanes come before this one.
__device__ inline int count_lower_lanes(unsigned lanes) {
  return __popc(lanes & ((1U << lane_index()) - 1));
}

// Of this lane and those before it.
__device__ inline int warp_running_sum(int value) {
#pragma unroll
  for (int step = 1; step < kWarp; step *= 2) {
    const int earlier = __shfl_up_sync(kAllLanes, value, step);
    if (lane_index() >= step) value += earlier;
  }
  return value;
}

// Over each run of kLanes lanes. All of them get the result.
template <int kLanes = kWarp, class T>
__device__ T warp_sum(T value) {
#pragma unroll
  for (int step = kLanes / 2; step > 0; step /= 2) value += __shfl_xor_sync(kAllLanes, value, step);
  return value;
}

template <int kLanes = kWarp>
__device__ float warp_max(float value) {
#pragma unroll
  for (int step = kLanes / 2; step > 0; step /= 2) {
    value = fmaxf(value, __shfl_xor_sync(kAllLanes, value, step));
  }
  return value;
}

}  // namespace longskim::cuda
