// A block's work on an unordered array of ranks. All its threads make each call together.
#pragma once

#include <cstdint>

#include "kernels/cuda/warp.cuh"

namespace longskim::cuda {

// Every rank reaches it, since a key's index never has its highest bit set.
inline constexpr uint64_t kLowestCut = 1;

// It lives in shared memory.
template <int kThreads>
class Ranker {
 public:
  static constexpr int kDigitBits = 11;
  static constexpr int kBins = 1 << kDigitBits;

  // Calls visit(rank) on some thread for each rank.
  template <class Visit>
  static __device__ void for_each(const uint64_t* ranks, int count, const Visit& visit) {
    for (int first = 0; first < count; first += kBatch * kThreads) {
      uint64_t batch[kBatch];
      load(batch, ranks + first, count - first);
#pragma unroll
      for (const uint64_t rank : batch) {
        if (rank != kNone) visit(rank);
      }
    }
  }

  // A value that between `least` and `most` of the ranks reach, by radix selection from the highest
  // digit down. There must be at least `least` ranks.
  __device__ uint64_t find_cut(const uint64_t* ranks, int count, int least, int most) {
    if (count <= most) return kLowestCut;
    uint64_t cut = 0;
    uint64_t decided = 0;  // a mask of the cut's digits so far
    int above = 0;         // ranks that are higher in those digits
    clear_bins();
    for (int shift = 64 - kDigitBits;; shift = max(shift - kDigitBits, 0)) {
      for_each(ranks, count, [&](uint64_t rank) {
        if ((rank & decided) == cut) atomicAdd(&bins[(~rank >> shift) % kBins], 1);
      });
      __syncthreads();
      find_bin(least - above);
      cut |= uint64_t{kBins - 1U - found_.bin} << shift;
      decided |= uint64_t{kBins - 1} << shift;
      if (above + found_.through <= most) return cut == kNone ? kLowestCut : cut;
      above += found_.before;
    }
  }

  __device__ int count_reaching(const uint64_t* ranks, int count, uint64_t cut) {
    int reaching = 0;
    for_each(ranks, count, [&](uint64_t rank) { reaching += rank >= cut; });
    return scan_warps(__reduce_add_sync(kAllLanes, reaching)).total;
  }

  // Numbers the ranks that reach a cut, in their order, and calls keep(number, rank), which may
  // overwrite ranks[number]. Returns how many there are.
  template <class Keep>
  __device__ int filter(const uint64_t* ranks, int count, uint64_t cut, const Keep& keep) {
    int total = 0;
    for (int first = 0; first < count; first += kBatch * kThreads) {
      uint64_t batch[kBatch];
      load(batch, ranks + first, count - first);
      int reaching = 0;
#pragma unroll
      for (const uint64_t rank : batch) reaching += rank >= cut;
      const Sums sums = scan_warps(__reduce_add_sync(kAllLanes, reaching));
      int next = total + sums.before;
#pragma unroll
      for (const uint64_t rank : batch) {
        const unsigned lanes = __ballot_sync(kAllLanes, rank >= cut);
        if (rank >= cut) keep(next + count_lower_lanes(lanes), rank);
        next += __popc(lanes);
      }
      total += sums.total;
    }
    return total;
  }

  __device__ void clear_bins() {
#pragma unroll
    for (int i = 0; i < kBinsPerThread; ++i) bins[i * kThreads + threadIdx.x] = 0;
    __syncthreads();
  }

  // Replaces each bin by the sum of those before it.
  __device__ void accumulate_bins() {
    int sizes[kBinsPerThread];
    int before = sum_of_earlier_threads(read_own_bins(sizes));
#pragma unroll
    for (int i = 0; i < kBinsPerThread; ++i) {
      bins[threadIdx.x * kBinsPerThread + i] = before;
      before += sizes[i];
    }
    __syncthreads();
  }

  alignas(16) int bins[kBins];

 private:
  static constexpr int kWarps = kThreads / kWarp;
  static constexpr int kBinsPerThread = kBins / kThreads;
  static constexpr int kBatch = 8;      // loads that a thread has in flight
  static constexpr uint64_t kNone = 0;  // below every rank and every cut

  struct Sums {
    int before;  // of the warps before this one
    int total;
  };

  // A warp takes consecutive ranks.
  static __device__ void load(uint64_t (&batch)[kBatch], const uint64_t* ranks, int count) {
    const int first = warp_index() * kBatch * kWarp + lane_index();
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      batch[i] = i * kWarp < count - first ? ranks[first + i * kWarp] : kNone;
    }
  }

  // Only the last lane's value counts.
  __device__ Sums scan_warps(int value) {
    if (lane_index() == kWarp - 1) warp_totals_[warp_index()] = value;
    __syncthreads();
    const int total = lane_index() < kWarps ? warp_totals_[lane_index()] : 0;
    __syncthreads();
    return {__reduce_add_sync(kAllLanes, lane_index() < warp_index() ? total : 0),
            __reduce_add_sync(kAllLanes, total)};
  }

  __device__ int sum_of_earlier_threads(int value) {
    const int through = warp_running_sum(value);
    return scan_warps(through).before + through - value;
  }

  // Returns their sum.
  __device__ int read_own_bins(int (&sizes)[kBinsPerThread]) const {
    int sum = 0;
#pragma unroll
    for (int i = 0; i < kBinsPerThread; ++i)
      sum += sizes[i] = bins[threadIdx.x * kBinsPerThread + i];
    return sum;
  }

  // Sets found_ to the bin at which the running sum reaches `wanted`, and clears the bins.
  __device__ void find_bin(int wanted) {
    int sizes[kBinsPerThread];
    const int sum = read_own_bins(sizes);
    int running = sum_of_earlier_threads(sum);
    if (running < wanted && running + sum >= wanted) {
      Found found{static_cast<int>(threadIdx.x) * kBinsPerThread - 1, 0, 0};
#pragma unroll
      for (const int size : sizes) {
        if (running < wanted) found = {found.bin + 1, running, running + size};
        running += size;
      }
      found_ = found;
    }
    clear_bins();
  }

  struct Found {
    int bin, before, through;
  };

  int warp_totals_[kWarps];
  Found found_;
};

}  // namespace longskim::cuda
