// Experts' products with many tokens.
//
// A block multiplies a batch of at most 48 choices by 256 rows of its expert, a slice at a time,
// through a ring in shared memory. Each warp unpacks 32 rows once, for all the tokens. The loop is
// compiled for several sizes of batch, so that a small one is bound by the reading of weights, and
// a full one by the tensor cores.
#include "kernels/cuda/instructions/copy.cuh"
#include "kernels/cuda/matmul/choice_batches.cuh"

namespace longskim::cuda {
namespace {

template <class Operands>
struct MultiplyBatches {
  static constexpr int kThreads = 256;
  static constexpr int kBlocksPerSm = Operands::kStorage == Storage::kFp8 ? 1 : 2;
  static constexpr int kBatchTokens = 48;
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

  __device__ static void store(uint4* row, int unit, uint4 pairs) {
    row[place_of_unit<Operands>(unit)] = pairs;
  }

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
  [[maybe_unused]] const Sorted sorted(product, MultiplyBatches<Bf16Operands>::kBatchTokens,
                                       workspace);
  return workspace.used();
}

void multiply_sorted_choices(const Product& product, Context& context) {
  with_operands(product.weight.storage, [&]<class Operands>(Operands) {
    multiply_in_batches<Operands, MultiplyBatches<Operands>>(product, context);
  });
}

}  // namespace longskim::cuda
