// Attention of any shape and storage, in float32. For each tile, a thread scores one key against
// the block's queries, and then sums whole columns of the values. The sums are kept where the
// results go, so there is no limit on their width.
#include "kernels/cuda/attend/share.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/warp.cuh"
#include "kernels/reference/row_values.h"

namespace longskim::cuda::attend {
namespace {

struct Plain {
  static constexpr int kQueries = 8;
  static constexpr int kKeys = 128;
  static constexpr int kThreads = kKeys;
  static constexpr int kBlocksPerSm = 4;

  struct Shared {
    float weights[kQueries][kKeys];  // scores at first
    const uint8_t* values[kKeys];
    const float* queries[kQueries];
    float* sums[kQueries];
    Softmax softmax[kQueries];
    float fades[kQueries];  // what the last tile did to the weights before it
  };

  Work work;

  __device__ void operator()() const {
    const Share<kQueries, kKeys> share(work);
    if (share.resigns()) return;
    auto& block = shared<Shared>();
    const int thread = static_cast<int>(threadIdx.x);
    const int queries = share.queries();
    if (thread < queries) {
      block.queries[thread] = share.query(thread);
      block.sums[thread] = share.result(thread);
      block.softmax[thread] = share.first_softmax(thread);
    }
    __syncthreads();
    for_own_sums(queries, [](float& sum, int /*query*/) { sum = 0; });

    const ops::Attend& op = work.op;
    for (int tile = share.first_tile(); tile < share.end_tile(); ++tile) {
      const bool in_log = share.is_in_log(tile);
      score(share.key<true>(tile, thread), in_log ? op.keys.format : op.window.ring.format,
            queries);
      __syncthreads();
      for (int query = warp_index(); query < queries; query += kThreads / kWarp) weigh(query);
      __syncthreads();
      add_values(in_log ? op.values.format : op.window.ring.format, queries);
      __syncthreads();
    }
    for_own_sums(queries, [&](float& sum, int query) { sum *= block.softmax[query].normaliser(); });
    if (thread < queries) share.report(thread, block.softmax[thread]);
  }

  template <class Change>
  __device__ void for_own_sums(int queries, const Change& change) const {
    for (int query = 0; query < queries; ++query) {
      for (int i = static_cast<int>(threadIdx.x); i < work.value_width; i += kThreads) {
        change(shared<Shared>().sums[query][i], query);
      }
    }
  }

  __device__ void score(const Key& key, const RowFormat& format, int queries) const {
    auto& block = shared<Shared>();
    float dots[kQueries] = {};
    for (int i = 0; key.row && i < work.key_width; ++i) {
      const float value = reference::row_value(format, key.row, i);
#pragma unroll
      for (int query = 0; query < kQueries; ++query) {
        if (query < queries) dots[query] += value * block.queries[query][i];
      }
    }
#pragma unroll
    for (int query = 0; query < kQueries; ++query) {
      block.weights[query][threadIdx.x] =
          query >= key.first_seer ? dots[query] * (work.op.scale * kLog2E) : -INFINITY;
    }
    block.values[threadIdx.x] = key.value;
  }

  static __device__ void weigh(int query) {
    auto& block = shared<Shared>();
    float* weights = block.weights[query];
    const Softmax before = block.softmax[query];
    float top = before.top;
    for (int key = lane_index(); key < kKeys; key += kWarp) top = fmaxf(top, weights[key]);
    top = warp_max(top);
    float total = 0;
    for (int key = lane_index(); key < kKeys; key += kWarp) {
      total += weights[key] = exp2f(weights[key] - top);
    }
    total = warp_sum(total);
    __syncwarp();
    if (lane_index() > 0) return;
    block.fades[query] = exp2f(before.top - top);
    block.softmax[query] = {top, before.total * block.fades[query] + total};
  }

  __device__ void add_values(const RowFormat& format, int queries) const {
    auto& block = shared<Shared>();
    for (int i = static_cast<int>(threadIdx.x); i < work.value_width; i += kThreads) {
      float sums[kQueries] = {};
      for (int key = 0; key < kKeys && block.values[key]; ++key) {
        const float value = reference::row_value(format, block.values[key], i);
#pragma unroll
        for (int query = 0; query < kQueries; ++query) {
          sums[query] += value * block.weights[query][key];
        }
      }
#pragma unroll
      for (int query = 0; query < kQueries; ++query) {
        if (query >= queries) break;
        block.sums[query][i] = block.sums[query][i] * block.fades[query] + sums[query];
      }
    }
  }
};

}  // namespace

Form plain_form() { return form_of<Plain>(); }

}  // namespace longskim::cuda::attend
