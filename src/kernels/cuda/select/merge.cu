// From a row's lists of candidates to its selection. One block for each list copies out the few
// ranks that reach the row's floor. The last of them to finish cuts those to size and sorts them.
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/select/ranker.cuh"
#include "kernels/cuda/select/select.h"
#include "kernels/reference/scalars.h"

namespace longskim::cuda {
namespace {

struct MergeCandidates {
  static constexpr int kThreads = 512;
  static constexpr int kBlocksPerSm = 2;
  static constexpr int kSharedKeys = 4096;
  using BlockRanker = Ranker<kThreads>;

  struct Shared {
    BlockRanker ranker;
    int32_t bucketed[kSharedKeys];
    uint64_t floors[kThreads / kWarp];
    int broadcast;
  };

  Candidates candidates;
  Tensor out;
  int32_t* bucketed;  // [rows, keep], if that is more than shared memory holds

  __device__ void operator()() const {
    const int64_t row = blockIdx.x;
    const int part = static_cast<int>(blockIdx.y);
    const int visible = candidates.rows[row].visible;
    const int lists = candidates.rows[row].lists;
    if (visible <= candidates.keep) {
      if (part == 0) write_all(row, visible);
      return;
    }
    if (part >= max(lists, 1)) return;

    const uint64_t* ranks = lists == 1 ? candidates.listed(row, 0) : candidates.merged(row);
    int count = lists == 1 ? candidates.list(row, 0).size : visible;
    if (lists > 1) {
      hand_in(row, part, lists);
      __threadfence();
      __syncthreads();
      if (add_once(candidates.rows[row].merged_lists, 1) < lists - 1) return;
      __threadfence();
      count = *static_cast<const volatile int*>(&candidates.rows[row].merged_size);
    }
    BlockRanker& ranker = shared<Shared>().ranker;
    const uint64_t cut = ranker.find_cut(ranks, count, candidates.keep, candidates.keep);
    if (lists > 0) return write_sorted(row, visible, ranks, count, cut);
    ranker.filter(ranks, count, cut, [&](int number, uint64_t rank) {
      access::row_of<int32_t>(out, row)[number] = reference::index_of(rank);
    });
  }

  // One thread adds, and all get the value before.
  static __device__ int add_once(int& counter, int amount) {
    if (threadIdx.x == 0) shared<Shared>().broadcast = atomicAdd(&counter, amount);
    __syncthreads();
    return shared<Shared>().broadcast;
  }

  __device__ uint64_t lowest_floor(int64_t row, int lists) const {
    uint64_t floor = UINT64_MAX;
    for (int list = static_cast<int>(threadIdx.x); list < lists; list += kThreads) {
      floor = std::min(floor, candidates.list(row, list).floor);
    }
#pragma unroll
    for (int step = kWarp / 2; step > 0; step /= 2) {
      floor = std::min<uint64_t>(floor, __shfl_xor_sync(kAllLanes, floor, step));
    }
    if (lane_index() == 0) shared<Shared>().floors[warp_index()] = floor;
    __syncthreads();
    for (const uint64_t of_warp : shared<Shared>().floors) floor = std::min(floor, of_warp);
    return floor;
  }

  // Adds at most `keep` of a list's ranks to the row's merged ones.
  __device__ void hand_in(int64_t row, int part, int lists) const {
    BlockRanker& ranker = shared<Shared>().ranker;
    const uint64_t* ranks = candidates.listed(row, part);
    const int size = candidates.list(row, part).size;
    uint64_t cut = lowest_floor(row, lists);
    int count = ranker.count_reaching(ranks, size, cut);
    if (count > candidates.keep) {
      count = candidates.keep;
      cut = ranker.find_cut(ranks, size, count, count);
    }
    uint64_t* merged = candidates.merged(row) + add_once(candidates.rows[row].merged_size, count);
    ranker.filter(ranks, size, cut, [&](int number, uint64_t rank) { merged[number] = rank; });
  }

  __device__ void write_all(int64_t row, int visible) const {
    int32_t* keys = access::row_of<int32_t>(out, row);
    for (int key = static_cast<int>(threadIdx.x); key < candidates.keep; key += kThreads) {
      keys[key] = key < visible ? key : -1;
    }
  }

  // A counting sort puts the chosen keys in buckets, each a range of indices. Then each key counts
  // the lower ones in its bucket, of which there is about one on average.
  __device__ void write_sorted(int64_t row, int visible, const uint64_t* ranks, int count,
                               uint64_t cut) const {
    BlockRanker& ranker = shared<Shared>().ranker;
    int32_t* keys = bucketed ? bucketed + row * candidates.keep : shared<Shared>().bucketed;
    const int shift = max(32 - __clz(visible - 1) - BlockRanker::kDigitBits, 0);
    ranker.clear_bins();
    BlockRanker::for_each(ranks, count, [&](uint64_t rank) {
      if (rank >= cut) atomicAdd(&ranker.bins[reference::index_of(rank) >> shift], 1);
    });
    __syncthreads();
    ranker.accumulate_bins();
    BlockRanker::for_each(ranks, count, [&](uint64_t rank) {
      const int32_t key = reference::index_of(rank);
      if (rank >= cut) keys[atomicAdd(&ranker.bins[key >> shift], 1)] = key;
    });
    __syncthreads();  // each bin now holds the end of its bucket

    for (int slot = static_cast<int>(threadIdx.x); slot < candidates.keep; slot += kThreads) {
      const int32_t key = keys[slot];
      const int bucket = key >> shift;
      const int start = bucket > 0 ? ranker.bins[bucket - 1] : 0;
      const int end = ranker.bins[bucket];
      int place = start;
      for (int other = start; other < end; ++other) place += keys[other] < key;
      access::row_of<int32_t>(out, row)[place] = key;
    }
  }
};

}  // namespace

void merge_candidates(const Candidates& candidates, const Tensor& out, Context& context) {
  int32_t* bucketed = nullptr;
  if (out.cols > MergeCandidates::kSharedKeys)
    bucketed = context.workspace.take<int32_t>(out.rows * out.cols);
  launch(context, MergeCandidates{candidates, out, bucketed}, out.rows, candidates.parts);
}

}  // namespace longskim::cuda
