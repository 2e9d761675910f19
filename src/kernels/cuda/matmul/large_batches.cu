// 4-bit experts with many tokens each, on Hopper's warpgroups.
//
// A block multiplies a batch of at most 128 choices by 256 rows of its expert, a slice at a time,
// through a ring in shared memory. Each warp unpacks 16 rows into registers, half a slice at a
// time, while the tensor cores multiply the half before. They read the tokens from the ring
// themselves.
#include "kernels/cuda/instructions/copy.cuh"
#include "kernels/cuda/instructions/warpgroup.cuh"
#include "kernels/cuda/matmul/choice_batches.cuh"

namespace longskim::cuda {

template <class Operands>
struct LargeBatches {
  static constexpr bool kHopperOnly = true;
  static constexpr int kThreads = 4 * kWarpgroup;
  static constexpr int kBatchTokens = 128;
  static constexpr int kBlockRows = kThreads / kWarp * kTileRows;
  static constexpr int kStages = 4;
  static constexpr int kAhead = kStages - 2;  // the products of the last slice may still be running
  static constexpr int kScaleBytes = Operands::kSliceScaleBytes;
  static constexpr int kSliceUnits = kSliceCols<Operands> / kUnitCols;
  static constexpr int kTokensAtOnce = kThreads / kSliceUnits;  // that the block copies

  struct Stage {
    uint4 x[2][kBatchTokens][kSliceUnits / 2];  // a SharedMatrix for each half
    uint4 weights[kBlockRows][4];
    uint8_t scales[kBlockRows][kScaleBytes];
  };
  struct Shared {
    Stage stages[kStages];
    float* outputs[kBatchTokens];
  };

  Product product;
  Sorted sorted;
  int row_blocks;

  // The four lanes of a row of weights each have a quarter of a slice, and a product takes pairs of
  // columns from them in turn.
  __device__ static void store(uint4* row, int unit, uint4 pairs) {
    auto* words = reinterpret_cast<uint32_t*>(row + unit / kSliceUnits * kSliceUnits +
                                              unit % Operands::kUnits * 4);
#pragma unroll
    for (int pair = 0; pair < 4; ++pair) {
      words[4 * pair + unit / Operands::kUnits % 4] = word_of(pairs, pair);
    }
  }

  // Rows g and g + 8 of a warp stand for rows 2g and 2g + 1, so that a lane's results are
  // neighbours.
  __device__ int row_of(int first_row, unsigned line) const {
    const int row = first_row + line / kTileRows * kTileRows + line % 8 * 2 + line / 8 % 2;
    return min(row, product.rows - 1);
  }

  template <int kParts>
  __device__ static void multiply(const Stage& stage, float (&sums)[kParts][4]) {
    Slice slice;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int line = warp_index() * kTileRows + 8 * i + lane_index() / 4;
      slice.rows[i] = stage.weights[line][lane_index() % 4];
      slice.scales[i] = own_scale<Operands>(stage.scales[line]);
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const SharedMatrix x(&stage.x[half]);
      uint32_t weights[4][4];
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const WeightUnit unit = WeightUnit::of<Operands>(slice, 2 * half + i / 4);
        weights[i / 4 * 2][i % 4] = unit.first[i % 4];
        weights[i / 4 * 2 + 1][i % 4] = unit.second[i % 4];
      }
      begin_run(weights);
#pragma unroll
      for (int i = 0; i < 4; ++i) multiply_held(sums, weights[i], x + 32 * i);
      end_run();
    }
  }

  template <int kTokens>
  __device__ void run(const ChoiceBatch& batch, const StoredMatrix& matrix, int first_row) const {
    auto& [stages, outputs] = shared<Shared>();
    const unsigned slices = product.depth() / kSliceCols<Operands>;
    const auto choice_at = [&](int token) {
      return sorted.order[batch.first + min(token, batch.count - 1)];
    };
    if (threadIdx.x < kTokens) outputs[threadIdx.x] = product.output(choice_at(threadIdx.x), 0);

    // Where this thread's rows start, in slices.
    unsigned inputs[kTokens / kTokensAtOnce], rows[2];
    const unsigned token = threadIdx.x / kSliceUnits, piece = threadIdx.x % kSliceUnits;
    const unsigned line = threadIdx.x / 4, quarter = threadIdx.x % 4;
#pragma unroll
    for (int i = 0; i < kTokens / kTokensAtOnce; ++i) {
      inputs[i] = choice_at(token + i * kTokensAtOnce) / product.choices_per_input * slices;
    }
#pragma unroll
    for (int i = 0; i < 2; ++i) rows[i] = row_of(first_row, line + i * kThreads / 4) * slices;

    const auto fetch = [&](unsigned slice) {
      Stage& stage = stages[slice % kStages];
      if (slice < slices) {
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          const unsigned own_line = line + i * kThreads / 4, place = rows[i] + slice;
          stream_async<Readers::kSeveral>(
              &stage.weights[own_line][quarter],
              reinterpret_cast<const uint4*>(matrix.values) + (4 * place + quarter));
          if (quarter == 0) {
            copy_async<kScaleBytes>(stage.scales[own_line], matrix.scales + kScaleBytes * place);
          }
        }
#pragma unroll
        for (int i = 0; i < kTokens / kTokensAtOnce; ++i) {
          copy_async<16>(&stage.x[piece / 8][token + i * kTokensAtOnce][(piece ^ token) % 8],
                         sorted.x + uint64_t{inputs[i] + slice} * kSliceUnits + piece);
        }
      }
      commit_copies();
    };

    float sums[kTokens / 8][4] = {};
#pragma unroll
    for (int slice = 0; slice < kAhead; ++slice) fetch(slice);
    await_runs(sums);
#pragma unroll 1
    for (unsigned slice = 0; slice < slices; ++slice) {
      await_copies<kAhead - 1>();
      publish_to_warpgroups();
      __syncthreads();
      fetch(slice + kAhead);
      multiply(stages[slice % kStages], sums);
    }
    await_runs(sums);

    const int row = first_row + warp_index() * kTileRows + lane_index() / 4 * 2;
#pragma unroll
    for (int i = 0; i < kTokens / 4; ++i) {
      const int column = i / 2 * 8 + lane_index() % 4 * 2 + i % 2;
      if (column >= batch.count || row >= product.rows) continue;
      *reinterpret_cast<float2*>(outputs[column] + row) = {
          sums[i / 2][i % 2] * Operands::kSumFactor, sums[i / 2][2 + i % 2] * Operands::kSumFactor};
    }
  }

  __device__ void operator()() const {
#ifdef LONGSKIM_HAS_WARPGROUPS
    const ChoiceBatch batch = sorted.batches[blockIdx.x / row_blocks];
    if (batch.count == 0) return;
    const StoredMatrix matrix = product.experts[batch.expert];
    if (!matrix.values) return;
    const int first_row = blockIdx.x % row_blocks * kBlockRows;
    const int count = __shfl_sync(kAllLanes, batch.count, 0);  // so that it is known to be uniform
    if (count <= 32) return run<32>(batch, matrix, first_row);
    if (count <= 64) return run<64>(batch, matrix, first_row);
    if (count <= 96) return run<96>(batch, matrix, first_row);
    run<128>(batch, matrix, first_row);
#endif
  }
};

bool suits_large_batches(const Product& product, const Target& target) {
  constexpr int64_t kLeastTokens = 32;  // for each expert, on average
  return target.hopper && has_four_bits(product.weight.storage) &&
         product.out.rows >= kLeastTokens * product.expert_count &&
         (static_cast<uint64_t>(product.out.address) | product.out.pitch) % sizeof(float2) == 0;
}

void multiply_large_batches(const Product& product, Context& context) {
  if (product.weight.storage == Storage::kInt4) {
    multiply_in_batches<Int4Operands, LargeBatches<Int4Operands>>(product, context);
  } else {
    multiply_in_batches<Fp4Operands, LargeBatches<Fp4Operands>>(product, context);
  }
}

}  // namespace longskim::cuda
