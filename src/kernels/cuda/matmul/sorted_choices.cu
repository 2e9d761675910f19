// Experts' products with many tokens.
//
// Choices are sorted by expert and cut into *batches* of at most 48. A block multiplies a batch by
// 256 rows of its expert, a slice at a time, through a ring in shared memory. Each warp unpacks 32
// rows once, for all the tokens. The loop is compiled for several sizes of batch, so that a small
// one is bound by the reading of weights, and a full one by the tensor cores.
#include <algorithm>

#include "kernels/cuda/instructions/copy.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/matmul/operands.cuh"
#include "kernels/cuda/warp.cuh"

namespace longskim::cuda {
namespace {

constexpr int kBatchTokens = 48;

struct ChoiceBatch {
  int expert;
  int first;  // in the sorted order
  int count;  // 0 beyond the last batch
};

struct Sorted {
  int most_batches;
  ChoiceBatch* batches;
  int* order;  // rows of out
  uint4* x;    // as operands.cuh lays out a row

  Sorted(const Product& product, Workspace& workspace)
      : most_batches(static_cast<int>(std::min<int64_t>(product.expert_count, product.out.rows) +
                                      product.out.rows / kBatchTokens)),
        batches(workspace.take<ChoiceBatch>(most_batches)),
        order(workspace.take<int>(product.out.rows)),
        x(workspace.take<uint4>(product.x.rows * (product.depth() / kUnitCols))) {}
};

// Block 0 sorts, and the others convert x. An expert's choices come in any order, which changes no
// result, since a token's sums do not depend on its neighbours.
template <class Operands>
struct SortAndConvert {
  static constexpr int kThreads = 512;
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
    sorted.x[row * units + place_of_unit<Operands>(unit)] =
        InputUnit::load(access::row_of(product.x, row) + unit * kUnitCols).packed<Operands>();
  }
};

template <class Operands>
struct MultiplyBatches {
  static constexpr int kThreads = 256;
  static constexpr int kBlocksPerSm = Operands::kStorage == Storage::kFp8 ? 1 : 2;
  static constexpr int kWarpTiles = 2;
  static constexpr int kBlockRows = kThreads / kWarp * kWarpTiles * kTileRows;
  static constexpr int kStages = has_four_bits(Operands::kStorage) ? 3 : 4;
  static constexpr int kScaleBytes = Operands::kSliceScaleBytes;
  static_assert(kThreads == kBlockRows && kThreads >= 4 * kBatchTokens);

  struct Stage {
    uint4 weights[kBlockRows][4];
    uint4 x[Operands::kUnits][kBatchTokens][4];
    alignas(16) uint8_t scales[kScaleBytes > 0 ? kBlockRows : 1][std::max(kScaleBytes, 1)];
  };
  struct Shared {
    Stage stages[kStages];
  };

  Product product;
  Sorted sorted;
  int row_blocks;

  template <int kTokenTiles>
  __device__ static void multiply(const Stage& stage, float scale,
                                  float (&sums)[kWarpTiles][kTokenTiles][4]) {
    Slice slices[kWarpTiles];
#pragma unroll
    for (int i = 0; i < 2 * kWarpTiles; ++i) {
      const int row = warp_index() * kWarpTiles * kTileRows + 8 * i + lane_index() / 4;
      slices[i / 2].rows[i % 2] = stage.weights[row][lane_index() % 4];
      if constexpr (kScaleBytes > 0) {
        slices[i / 2].scales[i % 2] = own_scale<Operands>(stage.scales[row]);
      }
    }
#pragma unroll
    for (int unit = 0; unit < Operands::kUnits; ++unit) {
      WeightUnit weights[kWarpTiles];
#pragma unroll
      for (int tile = 0; tile < kWarpTiles; ++tile)
        weights[tile] = WeightUnit::of<Operands>(slices[tile], unit);
#pragma unroll
      for (int tokens = 0; tokens < kTokenTiles; ++tokens) {
        const uint4 x = stage.x[unit][tokens * kTileTokens + lane_index() / 4][lane_index() % 4];
#pragma unroll
        for (int tile = 0; tile < kWarpTiles; ++tile) {
          float(&own)[4] = sums[tile][tokens];
          if constexpr (Operands::kStorage == Storage::kFp8) {
            float unscaled[4] = {};
            weights[tile].multiply(x, unscaled);
#pragma unroll
            for (int i = 0; i < 4; ++i) own[i] = fmaf(unscaled[i], scale, own[i]);
          } else {
            weights[tile].multiply(x, own);
          }
        }
      }
    }
  }

  template <int kTokenTiles>
  __device__ void write_results(const ChoiceBatch& batch, int first_row,
                                const float (&sums)[kWarpTiles][kTokenTiles][4]) const {
#pragma unroll
    for (int i = 0; i < 2 * kTokenTiles; ++i) {
      const int token = i / 2 * kTileTokens + lane_index() % 4 * 2 + i % 2;
      if (token >= batch.count) continue;
      float* out = product.output(sorted.order[batch.first + token], 0);
#pragma unroll
      for (int j = 0; j < 2 * kWarpTiles; ++j) {
        const int row = first_row + 8 * j + lane_index() / 4;
        if (row < product.rows)
          out[row] = sums[j / 2][i / 2][j % 2 * 2 + i % 2] * Operands::kSumFactor;
      }
    }
  }

  template <int kTokenTiles>
  __device__ void run(const ChoiceBatch& batch, const StoredMatrix& matrix, int first_row) const {
    auto& stages = shared<Shared>().stages;
    const int slices = product.depth() / kSliceCols<Operands>;
    const int last_row = product.rows - 1;
    const int warp_row = first_row + warp_index() * kWarpTiles * kTileRows;

    // Four threads copy a slice of one token, and of every 64th row.
    const unsigned line = threadIdx.x / 4;
    const unsigned quarter = threadIdx.x % 4;
    const int choice = sorted.order[batch.first + min(int(line), batch.count - 1)];
    const uint4* x = sorted.x + quarter +
                     int64_t{choice / product.choices_per_input} * slices * 4 * Operands::kUnits;
    const uint4* values = reinterpret_cast<const uint4*>(matrix.values) + quarter +
                          int64_t{first_row + line} * slices * 4;
    const auto fetch = [&](int slice, Stage& stage) {
#pragma unroll
      for (int row = 0; row < kBlockRows; row += kThreads / 4) {
        if (first_row + row + line > last_row) break;
        copy_async<16>(&stage.weights[row + line][quarter], values + 4 * (row * slices + slice));
      }
      if constexpr (kScaleBytes > 0) {
        if (const unsigned row = first_row + threadIdx.x; row <= last_row) {
          copy_async<kScaleBytes>(stage.scales[threadIdx.x],
                                  matrix.scales + kScaleBytes * (row * slices + slice));
        }
      }
      if (line >= kTokenTiles * kTileTokens) return;
#pragma unroll
      for (int unit = 0; unit < Operands::kUnits; ++unit) {
        copy_async<16>(&stage.x[unit][line][quarter], x + 4 * (slice * Operands::kUnits + unit));
      }
    };

    float sums[kWarpTiles][kTokenTiles][4] = {};
    int filled = 0;
#pragma unroll 1
    for (int slice = 1 - kStages; slice < slices; ++slice) {
      await_copies<kStages - 2>();
      __syncthreads();
      if (slice + kStages - 1 < slices) fetch(slice + kStages - 1, stages[filled]);
      commit_copies();
      filled = filled + 1 == kStages ? 0 : filled + 1;
      if (slice < 0 || warp_row > last_row) continue;
      float scale = 1;
      if constexpr (Operands::kStorage == Storage::kFp8) {
        scale = Operands::scale(matrix, (warp_row / unsigned{kFp8Block} * slices + slice) / 2);
      }
      multiply(stages[filled], scale, sums);
    }
    write_results(batch, warp_row, sums);
  }

  __device__ void operator()() const {
    const ChoiceBatch batch = sorted.batches[blockIdx.x / row_blocks];
    if (batch.count == 0) return;
    const StoredMatrix matrix = product.experts[batch.expert];
    if (!matrix.values) return;
    const int first_row = blockIdx.x % row_blocks * kBlockRows;
    if (batch.count <= 2 * kTileTokens) return run<2>(batch, matrix, first_row);
    if (batch.count <= 4 * kTileTokens) return run<4>(batch, matrix, first_row);
    run<6>(batch, matrix, first_row);
  }
};

}  // namespace

int64_t sorting_workspace_bytes(const Product& product) {
  Workspace workspace;
  [[maybe_unused]] const Sorted sorted(product, workspace);
  return workspace.used();
}

void multiply_sorted_choices(const Product& product, Context& context) {
  const Sorted sorted(product, context.workspace);
  with_operands(product.weight.storage, [&]<class Operands>(Operands) {
    using Prepare = SortAndConvert<Operands>;
    using Multiply = MultiplyBatches<Operands>;
    launch(context, Prepare{product, sorted},
           1 + ceil_div(product.x.rows * product.depth() / kUnitCols, Prepare::kThreads));
    const auto row_blocks = static_cast<int>(ceil_div(product.rows, Multiply::kBlockRows));
    launch(context, Multiply{product, sorted, row_blocks},
           int64_t{sorted.most_batches} * row_blocks);
  });
}

}  // namespace longskim::cuda
