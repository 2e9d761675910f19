// Sorts an op's choices by expert, and cuts them into *batches* of one expert each.
#pragma once

#include <algorithm>

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/matmul/operands.cuh"
#include "kernels/cuda/warp.cuh"

namespace longskim::cuda {

struct ChoiceBatch {
  int expert;
  int first;  // in the sorted order
  int count;  // 0 beyond the last batch
};

struct Sorted {
  int most_batches;
  ChoiceBatch* batches;
  int* order;  // rows of out
  uint4* x;    // bf16

  Sorted(const Product& product, int batch_tokens, Workspace& workspace)
      : most_batches(static_cast<int>(std::min<int64_t>(product.expert_count, product.out.rows) +
                                      product.out.rows / batch_tokens)),
        batches(workspace.take<ChoiceBatch>(most_batches)),
        order(workspace.take<int>(product.out.rows)),
        x(workspace.take<uint4>(product.x.rows * (product.depth() / kUnitCols))) {}
};

// Block 0 sorts, and the others convert x. An expert's choices come in any order, which changes no
// result, since a token's sums do not depend on its neighbours. Multiply::store(row, unit,
// pairs) puts a unit of x where the product wants it.
template <class Operands, class Multiply>
struct SortAndConvert {
  static constexpr int kThreads = 512;
  static constexpr int kBatchTokens = Multiply::kBatchTokens;
  struct Shared {
    int places[kMostSortedExperts];  // first each expert's count, then where its next choice goes
    int batch_count;
  };

  Product product;
  Sorted sorted;

  // By one warp, in which each lane has a run of experts.
  __device__ void make_batches() const {
    auto& [places, batch_count] = shared<Shared>();
    const int run = (product.expert_count + kWarp - 1) / kWarp;
    const int begin = lane_index() * run;
    const int end = min(begin + run, product.expert_count);
    int choices = 0;
    int batches = 0;
    for (int expert = begin; expert < end; ++expert) {
      choices += places[expert];
      batches += (places[expert] + kBatchTokens - 1) / kBatchTokens;
    }
    int place = warp_running_sum(choices) - choices;
    int batch = warp_running_sum(batches) - batches;
    for (int expert = begin; expert < end; ++expert) {
      const int count = places[expert];
      for (int done = 0; done < count; done += kBatchTokens) {
        sorted.batches[batch++] = {expert, place + done, min(kBatchTokens, count - done)};
      }
      places[expert] = place;
      place += count;
    }
    if (lane_index() == kWarp - 1) batch_count = batch;
  }

  template <class Use>
  __device__ void for_each_choice(const Use& use) const {
    constexpr int kAtOnce = 8;
    const auto choices = static_cast<int>(product.out.rows);
    for (int first = threadIdx.x; first < choices; first += kAtOnce * kThreads) {
      int experts[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        experts[i] = product.choice(min(first + i * kThreads, choices - 1));
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (first + i * kThreads < choices) use(first + i * kThreads, experts[i]);
      }
    }
  }

  __device__ void sort() const {
    Shared& memory = shared<Shared>();
    for (int i = threadIdx.x; i < product.expert_count; i += kThreads) memory.places[i] = 0;
    __syncthreads();
    for_each_choice([&](int /*choice*/, int expert) { atomicAdd(&memory.places[expert], 1); });
    __syncthreads();
    if (warp_index() == 0) make_batches();
    __syncthreads();
    for_each_choice([&](int choice, int expert) {
      sorted.order[atomicAdd(&memory.places[expert], 1)] = choice;
    });
    for (int i = memory.batch_count + threadIdx.x; i < sorted.most_batches; i += kThreads) {
      sorted.batches[i] = {};
    }
  }

  __device__ void operator()() const {
    if (blockIdx.x == 0) return sort();
    const int units = product.depth() / kUnitCols;
    const int64_t index = int64_t{blockIdx.x - 1} * kThreads + threadIdx.x;
    const int64_t row = index / units;
    const auto unit = static_cast<int>(index % units);
    if (row >= product.x.rows) return;
    Multiply::store(
        sorted.x + row * units, unit,
        InputUnit::load(access::row_of(product.x, row) + unit * kUnitCols).packed<Operands>());
  }
};

// Multiply has a block for each batch of up to kBatchTokens, and each kBlockRows of its expert.
template <class Operands, class Multiply>
void multiply_in_batches(const Product& product, Context& context) {
  using Prepare = SortAndConvert<Operands, Multiply>;
  const Sorted sorted(product, Multiply::kBatchTokens, context.workspace);
  launch(context, Prepare{product, sorted},
         1 + ceil_div(product.x.rows * product.depth() / kUnitCols, Prepare::kThreads));
  const auto row_blocks = static_cast<int>(ceil_div(product.rows, Multiply::kBlockRows));
  launch(context, Multiply{product, sorted, row_blocks}, int64_t{sorted.most_batches} * row_blocks);
}

}  // namespace longskim::cuda
