// Products of up to 8 tokens in a block, which are bound by the reading of weights.
//
// There are about as many blocks as the GPU holds at once, which is quicker than leaving room for
// the next kernel. A block has a run of tiles of 16 rows. It cuts them into *steps* of two slices,
// and deals each warp an equal run of steps, whatever the shape. Each warp streams through a ring
// of its own, and warps meet only at the end, to add their sums in order.
//
// Where x does not fit in shared memory, the depth is taken in *passes* that add to out.
#include <algorithm>

#include "kernels/cuda/instructions/copy.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/matmul/operands.cuh"
#include "kernels/cuda/warp.cuh"

namespace longskim::cuda {
namespace {

constexpr int kWarps = 8;
constexpr int kResidentBlocks = 2;  // on a multiprocessor
constexpr int kStages = 3;
constexpr int kMostTiles = 32;  // in a block
constexpr int kPadUnits = 4;    // puts neighbouring tokens of x in different banks

// Neighbouring rows of the second slice are swapped, so that a row is written to all banks.
template <class Operands>
struct Step {
  uint4 slices[2][kTileRows][4];
  alignas(16) uint8_t scales[kTileRows][std::max(2 * Operands::kSliceScaleBytes, 1)];
};

// Copies the steps of a pass, tile after tile. Eight lanes copy each row.
template <class Operands>
class StepCopier {
 public:
  // Starts `skip` steps into the tile at `row`.
  __device__ StepCopier(const StoredMatrix& matrix, unsigned row_steps, unsigned row,
                        unsigned first_step, unsigned steps, unsigned skip)
      : values_(matrix.values + lane_index() / 8 * row_steps * kStreamBytes +
                lane_index() % 8 * 16),
        scales_(matrix.scales),
        row_steps_(row_steps),
        steps_(steps),
        left_in_tile_(steps - skip),
        row_(row),
        place_(row * row_steps + first_step + skip) {}

  __device__ void copy_next(Step<Operands>& stage) {
    const unsigned lane = lane_index();
    const unsigned slice = lane / 4 % 2;
#pragma unroll
    for (unsigned row = 0; row < kTileRows; row += 4) {
      stream_async<Readers::kOne>(&stage.slices[slice][row + (lane / 8 ^ slice)][lane % 4],
                                  values_ + uint64_t{place_ + row * row_steps_} * kStreamBytes);
    }
    if constexpr (constexpr int kBytes = 2 * Operands::kSliceScaleBytes; kBytes > 0) {
      // Rows that share their scales lie so many steps further back in the table of those.
      const unsigned row = row_ + lane;
      const unsigned place = place_ - (row_ - row / Operands::kScaleRows) * row_steps_;
      if (lane < kTileRows) copy_async<kBytes>(stage.scales[lane], scales_ + place * kBytes);
    }
    ++place_;
    if (--left_in_tile_ == 0) {
      left_in_tile_ = steps_;
      row_ += kTileRows;
      place_ += kTileRows * row_steps_ - steps_;
    }
  }

 private:
  const uint8_t* values_;
  const uint8_t* scales_;
  unsigned row_steps_, steps_, left_in_tile_;
  unsigned row_;    // the tile's first
  unsigned place_;  // of that row's next step, in steps from the start of the matrix
};

// The grid is [runs of tiles, groups, runs of tokens]. With experts, z counts choices.
template <class Operands>
struct FewRows {
  static constexpr int kThreads = kWarps * kWarp;
  static constexpr int kBlocksPerSm = kResidentBlocks;
  static constexpr int kStepUnits = 2 * kSliceCols<Operands> / kUnitCols;
  static constexpr bool kScalesSums = std::is_same_v<Operands, Fp8Operands>;
  static constexpr int kMostPassSteps = 128;
  static constexpr int kScaleRows = kMostTiles * kTileRows / kFp8Block + 1;
  static constexpr int kPoolUnits =
      (kSharedLimit - (3 << 10) - kWarps * kStages * sizeof(Step<Operands>)) / 16;

  struct Shared {
    Step<Operands> rings[kWarps][kStages];
    // x, [columns, units + kPadUnits], from the start. Sums, [parts, columns, kTileRows], up to the
    // end. A warp's share of a tile is part tile + warp, which no other pair has.
    uint4 pool[kPoolUnits];
    float fp8_scales[kScaleRows][kMostPassSteps];
    const float* inputs[kTileTokens];
    float* outputs[kTileTokens];
    int tokens;
  };

  struct Pass {
    unsigned tokens, tiles;
    unsigned first_step, steps;
    unsigned warp_steps;
  };

  Product product;
  unsigned block_tiles;
  unsigned row_steps;
  unsigned terms;  // in float32, a token takes two columns: its bf16 rounding, and the remainder
  unsigned pass_steps[kTileTokens] = {};  // by the number of columns, less one

  FewRows(const Product& whole, int tiles)
      : product(whole),
        block_tiles(tiles),
        row_steps(product.depth() / (kStepUnits * kUnitCols)),
        terms(product.float32 ? 2 : 1) {
    for (int columns = 1; columns <= kTileTokens; ++columns) {
      const int units = kPoolUnits / columns - kPadUnits - (block_tiles + kWarps) * kTileRows / 4;
      const int64_t passes = ceil_div(row_steps, std::min(units / kStepUnits, int{kMostPassSteps}));
      pass_steps[columns - 1] = ceil_div(row_steps, passes);
    }
  }

  __device__ bool splits_x() const { return Operands::kStorage == Storage::kBf16 && terms == 2; }
  __device__ unsigned columns_of(unsigned tokens) const { return splits_x() ? 2 * tokens : tokens; }

  __device__ float* sums_of(const Pass& pass, unsigned part) const {
    return reinterpret_cast<float*>(shared<Shared>().pool + kPoolUnits) -
           (part + 1) * columns_of(pass.tokens) * kTileRows;
  }

  __device__ void take_token(int place, int out_row) const {
    Shared& memory = shared<Shared>();
    memory.inputs[place] = product.input(out_row, blockIdx.y);
    memory.outputs[place] =
        product.output(out_row, blockIdx.y) + blockIdx.x * block_tiles * kTileRows;
  }

  __device__ void take_own_tokens() const {
    const int most = splits_x() ? kTileTokens / 2 : kTileTokens;
    const int first = blockIdx.z * most;
    const int tokens = min(most, static_cast<int>(product.out.rows) - first);
    if (lane_index() < tokens) take_token(lane_index(), first + lane_index());
    if (lane_index() == 0) shared<Shared>().tokens = tokens;
  }

  // Of the choices of one expert, every eighth takes itself and the next seven.
  __device__ void take_choices_of(int expert) const {
    const int own = blockIdx.z;
    int earlier = 0;
    int taken = 0;
#pragma unroll 1
    for (int first = 0; first < product.out.rows; first += kWarp) {
      const int choice = first + lane_index();
      const bool same = choice < product.out.rows && product.choice(choice) == expert;
      const unsigned later = __ballot_sync(kAllLanes, same && choice >= own);
      const int place = taken + count_lower_lanes(later);
      if (same && choice >= own && place < kTileTokens) take_token(place, choice);
      earlier += __popc(__ballot_sync(kAllLanes, same && choice < own));
      taken += __popc(later);
    }
    if (lane_index() != 0) return;
    shared<Shared>().tokens = earlier % kTileTokens == 0 ? min(taken, kTileTokens) : 0;
  }

  __device__ void load_fp8_scales(const StoredMatrix& matrix, unsigned first_row,
                                  const Pass& pass) const {
    const unsigned row = first_row / kFp8Block + warp_index();
    if (row * kFp8Block >= first_row + pass.tiles * kTileRows) return;
#pragma unroll 1
    for (unsigned step = lane_index(); step < pass.steps; step += kWarp) {
      shared<Shared>().fp8_scales[warp_index()][step] =
          Fp8Operands::scale(matrix, row * row_steps + pass.first_step + step);
    }
  }

  __device__ void convert_inputs(const Pass& pass) const {
    constexpr int kAtOnce = 1024 / kThreads;
    Shared& memory = shared<Shared>();
    // Each token gets an equal share of the threads, so that all of them load at once.
    const unsigned token_bits = 32 - __clz(pass.tokens - 1);
    const unsigned threads = kThreads >> token_bits;
    const unsigned token = (threadIdx.x << token_bits) / kThreads;
    if (token >= pass.tokens) return;
    const unsigned units = pass.steps * kStepUnits;
    const float* x = memory.inputs[token] + pass.first_step * kStepUnits * kUnitCols;
    uint4* out = memory.pool + columns_of(token) * (units + kPadUnits);
#pragma unroll 1
    for (unsigned first = threadIdx.x & (threads - 1); first < units; first += kAtOnce * threads) {
      InputUnit loaded[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const unsigned unit = first + i * threads;
        if (unit < units) loaded[i] = InputUnit::load(x + unit * kUnitCols);
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const unsigned unit = first + i * threads;
        if (unit >= units) break;
        uint4* place = out + place_of_unit<Operands>(unit);
        *place = loaded[i].template packed<Operands>();
        if (splits_x())
          place[units + kPadUnits] = loaded[i].remainder().template packed<Operands>();
      }
    }
  }

  __device__ static void read(const Step<Operands>& stage, Slice (&slices)[2]) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const unsigned row = lane_index() / 4 + 8 * half;
      slices[0].rows[half] = stage.slices[0][row][lane_index() % 4];
      slices[1].rows[half] = stage.slices[1][row ^ 1][lane_index() % 4];
      if constexpr (Operands::kSliceScaleBytes > 0) {
        const uint8_t* scales = stage.scales[row];
        slices[0].scales[half] = own_scale<Operands>(scales);
        slices[1].scales[half] = own_scale<Operands>(scales + Operands::kSliceScaleBytes);
      }
    }
  }

  // Each slice has its own sums at first, so that products need not wait for each other.
  __device__ static void multiply(const Slice (&slices)[2], const uint4* x, float scale,
                                  float (&sums)[4]) {
    float own[2][4] = {};
#pragma unroll
    for (int unit = 0; unit < Operands::kUnits; ++unit) {
#pragma unroll
      for (int slice = 0; slice < 2; ++slice) {
        WeightUnit::of<Operands>(slices[slice], unit)
            .multiply(x[4 * (slice * Operands::kUnits + unit)], own[slice]);
      }
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[i] = fmaf(own[0][i] + own[1][i], scale, sums[i]);
  }

  __device__ void hand_in(const Pass& pass, unsigned index, float (&sums)[4]) const {
    float* part = sums_of(pass, index);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const unsigned column = lane_index() % 4 * 2 + i % 2;
      if (column < columns_of(pass.tokens))
        part[column * kTileRows + lane_index() / 4 + i / 2 * 8] = sums[i];
      sums[i] = 0;
    }
  }

  __device__ void write_results(const Pass& pass) const {
    const unsigned token_bits = 32 - __clz(pass.tokens - 1);
    const unsigned token = threadIdx.x / kTileRows & ((1 << token_bits) - 1);
    const unsigned row = threadIdx.x % kTileRows;
    if (token >= pass.tokens) return;
#pragma unroll 1
    for (unsigned tile = threadIdx.x / kTileRows >> token_bits; tile < pass.tiles;
         tile += kThreads / kTileRows >> token_bits) {
      float& out = shared<Shared>().outputs[token][tile * kTileRows + row];
      const float earlier = pass.first_step > 0 ? out : 0;
      float sum = 0;
#pragma unroll
      for (unsigned warp = 0; warp < kWarps; ++warp) {
        const float* part = sums_of(pass, tile + warp) + columns_of(token) * kTileRows + row;
        const bool shares = warp * pass.warp_steps < (tile + 1) * pass.steps &&
                            (warp + 1) * pass.warp_steps > tile * pass.steps;
        sum += shares ? part[0] : 0;
        if (splits_x()) sum += shares ? part[kTileRows] : 0;
      }
      out = fmaf(sum, Operands::kSumFactor, earlier);
    }
  }

  __device__ void run(const Pass& pass, const StoredMatrix& matrix, const Turn& turn) const {
    Shared& memory = shared<Shared>();
    // The shuffle tells the compiler that all lanes take the same branches.
    const unsigned warp = __shfl_sync(kAllLanes, warp_index(), 0);
    auto& ring = memory.rings[warp];
    const unsigned first_row =
        product.first_row_of(blockIdx.y) + blockIdx.x * block_tiles * kTileRows;
    const unsigned begin = warp * pass.warp_steps;
    const int count = min(int(pass.warp_steps), int(pass.tiles * pass.steps - begin));
    unsigned tile = begin / pass.steps;
    unsigned step = begin - tile * pass.steps;

    StepCopier<Operands> copier(matrix, row_steps, first_row + tile * kTileRows, pass.first_step,
                                pass.steps, step);
#pragma unroll 1
    for (int i = 0; i < kStages; ++i) {
      if (i < count) copier.copy_next(ring[i]);
      commit_copies();
    }
    if constexpr (kScalesSums) load_fp8_scales(matrix, first_row, pass);
    if (pass.first_step == 0 && !product.experts) await_inputs(turn);
    convert_inputs(pass);
    __syncthreads();

    const unsigned column = min(lane_index() / 4U, columns_of(pass.tokens) - 1);
    const uint4* x =
        memory.pool + column * (pass.steps * kStepUnits + kPadUnits) + lane_index() % 4;
    float sums[4] = {};
    unsigned stage = 0;
#pragma unroll 1
    for (int left = count; left > 0; --left) {
      Slice slices[2];
      await_copies<kStages - 1>();
      __syncwarp();
      read(ring[stage], slices);
      __syncwarp();
      if (left > kStages) copier.copy_next(ring[stage]);
      commit_copies();
      stage = stage + 1 == kStages ? 0 : stage + 1;

      const unsigned scale_row = (first_row % kFp8Block + tile * kTileRows) / kFp8Block;
      multiply(slices, x + step * kStepUnits, kScalesSums ? memory.fp8_scales[scale_row][step] : 1,
               sums);
      if (++step == pass.steps || left == 1) {
        hand_in(pass, warp + tile++, sums);
        step = 0;
      }
    }
    __syncthreads();
    write_results(pass);
  }

  __device__ void operator()(const Turn& turn) const {
    StoredMatrix matrix = product.weight;
    if (product.experts) {
      const unsigned entry = blockIdx.x * kThreads + threadIdx.x;
      if (entry < product.expert_count) prefetch_to_l2(&product.experts[entry].values);
      await_inputs(turn);
      const int expert = product.choice(blockIdx.z);
      matrix = product.experts[expert];
      if (warp_index() == 0) take_choices_of(expert);
    } else if (warp_index() == 0) {
      take_own_tokens();
    }
    __syncthreads();
    Pass pass{};
    pass.tokens = shared<Shared>().tokens;
    if (product.experts && (pass.tokens == 0 || !matrix.values)) return;

    pass.tiles = min(block_tiles, product.rows / kTileRows - blockIdx.x * block_tiles);
#pragma unroll 1
    for (; pass.first_step < row_steps; pass.first_step += pass.steps) {
      pass.steps = min(pass_steps[columns_of(pass.tokens) - 1], row_steps - pass.first_step);
      pass.warp_steps = (pass.tiles * pass.steps + kWarps - 1) / kWarps;
      run(pass, matrix, turn);
    }
  }
};

}  // namespace

void multiply_few_rows(const Product& product, Context& context) {
  const int64_t block_tokens = product.experts ? 1 : kTileTokens / (product.float32 ? 2 : 1);
  const int64_t token_runs = ceil_div(product.out.rows, block_tokens);
  const int64_t matrices = std::max<int64_t>(product.groups * token_runs, 1);
  const int64_t tiles = product.rows / kTileRows;
  const int64_t blocks = round_up(ceil_div(matrices * tiles, kMostTiles),
                                  kResidentBlocks * context.target.multiprocessors);
  const int64_t matrix_blocks = std::max(blocks / matrices, ceil_div(tiles, kMostTiles));
  const auto block_tiles = static_cast<int>(ceil_div(tiles, matrix_blocks));
  const auto start = [&]<class Operands>(Operands) {
    launch(context, FewRows<Operands>(product, block_tiles), ceil_div(tiles, block_tiles),
           product.groups, token_runs);
  };
  if (product.has_fine_scales()) return start(FineFp8Operands{});
  with_operands(product.weight.storage, start);
}

}  // namespace longskim::cuda
