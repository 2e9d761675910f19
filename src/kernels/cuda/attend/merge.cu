// Averages the results of a query's splits, each by its share of the softmax's denominator. A block
// takes 128 columns of one query, and its warps take turns with the splits.
#include "kernels/cuda/attend/share.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/warp.cuh"

namespace longskim::cuda::attend {
namespace {

struct MergeSplits {
  static constexpr int kWarps = 8;
  static constexpr int kThreads = kWarps * kWarp;
  static constexpr int kColumns = 4 * kWarp;
  static constexpr int kLoadsInFlight = 6;

  struct Shared {
    float4 sums[kWarps][kWarp];
  };

  const float* results;
  const float* log_totals;
  Tensor out;
  Divisor heads;
  int splits, width, pitch;

  __device__ void operator()() const {
    const int64_t first_split = int64_t{blockIdx.x} * splits;
    const float* own_totals = log_totals + first_split;
    float top = kNoScore;
    for (int split = lane_index(); split < splits; split += kWarp) {
      top = fmaxf(top, own_totals[split]);
    }
    top = warp_max(top);

    const int first_column = static_cast<int>(blockIdx.y) * kColumns;
    const int own_column = first_column + 4 * lane_index();
    const float* own_results = results + first_split * pitch + own_column;
    float4 sum{};
    for (int first = warp_index(); first < splits; first += kWarps * kLoadsInFlight) {
      float weights[kLoadsInFlight];
      float4 parts[kLoadsInFlight];
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        const int split = first + i * kWarps;
        weights[i] = split < splits ? exp2f(own_totals[split] - top) : 0;
      }
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        // A split with no keys wrote no result.
        parts[i] =
            weights[i] != 0 && own_column < width
                ? *reinterpret_cast<const float4*>(own_results + (first + i * kWarps) * pitch)
                : float4{};
      }
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        sum = {sum.x + weights[i] * parts[i].x, sum.y + weights[i] * parts[i].y,
               sum.z + weights[i] * parts[i].z, sum.w + weights[i] * parts[i].w};
      }
    }
    auto& block = shared<Shared>();
    block.sums[warp_index()][lane_index()] = sum;

    float total = 0;
    for (int split = lane_index(); split < splits; split += kWarp) {
      total += exp2f(own_totals[split] - top);
    }
    total = warp_sum(total);
    __syncthreads();

    const int column = first_column + static_cast<int>(threadIdx.x);
    if (threadIdx.x >= kColumns || column >= width) return;
    float merged = 0;
    for (const auto& sums : block.sums) merged += reinterpret_cast<const float*>(sums)[threadIdx.x];
    const int query = static_cast<int>(blockIdx.x);
    access::row_of(out, query / heads)[query % heads * width + column] =
        merged * Softmax{top, total}.normaliser();
  }
};

}  // namespace

void merge_splits(const Work& work, Context& context) {
  const ops::Attend& op = work.op;
  launch(context,
         MergeSplits{work.split_results, work.split_log_totals, op.out, Divisor(op.heads),
                     work.splits.value(), work.value_width, work.split_pitch()},
         op.out.rows * op.heads, ceil_div(work.value_width, MergeSplits::kColumns));
}

}  // namespace longskim::cuda::attend
