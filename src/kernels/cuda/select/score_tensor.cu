// Scoring on the int8 tensor cores. A warp keeps its queries in registers for the whole kernel, as
// the columns of its products, and keys stream through shared memory as their rows. The columns are
// ordered so that all those of a lane are heads of one query, which it sums by itself.
//
// In a wide block each warp has its own rows, and scores every key of a tile. In a block of a
// single row, which is bound by reading the keys, each warp scores one run of the tile.
#include "kernels/cuda/instructions/matrix.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/select/collector.cuh"
#include "kernels/cuda/select/key_runs.cuh"

namespace longskim::cuda {
namespace {

// Integer sums start at the bits of 6.0, where floats are 2^-21 apart. No sum reaches 2^21 in size,
// so the result, read as a float, is 6 + sum / 2^21. Subtracting 6 with saturation then does the
// work of both the slow conversion to float and the ReLU, exactly.
constexpr float kSumOrigin = 6;
constexpr float kSumUnits = 0x1p21F;

constexpr int kHeadWords = kTensorKeyWidth / 4;

// Query heads, rounded to 7 bits.
struct RoundedHeads {
  uint32_t* codes;  // [heads, kHeadWords]
  float* weights;   // [heads], with the codes' scale and kSumUnits in them

  // A block rounds the heads of one row.
  template <int kHeads>
  __device__ void fill(const ops::Select& op, int64_t row) const {
    constexpr int kLanes = kTileKeys / kHeads;
    constexpr int kWords = kHeadWords / kLanes;
    const int head = static_cast<int>(threadIdx.x) / kLanes;
    const int first = head * kHeadWords + lane_index() % kLanes;
    const float weight = access::row_of(op.head_weights, row)[head];
    float4 values[kWords];
    float largest = 0;
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      const float4 four = values[i] = access::row_of<float4>(op.queries, row)[first + i * kLanes];
      largest = fmaxf(
          largest, fmaxf(fmaxf(fabsf(four.x), fabsf(four.y)), fmaxf(fabsf(four.z), fabsf(four.w))));
    }
    largest = warp_max<kLanes>(largest);
    const reference::Quantizer quantizer(&largest, 1, 63);
    const auto pair = [&](float low, float high) {
      return __byte_perm(__float2int_rn(low * quantizer.inverse),
                         __float2int_rn(high * quantizer.inverse), 0x40);
    };
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      codes[first + i * kLanes] =
          __byte_perm(pair(values[i].x, values[i].y), pair(values[i].z, values[i].w), 0x5410);
    }
    if (lane_index() % kLanes == 0) weights[head] = weight * quantizer.scale * kSumUnits;
  }

  __device__ RoundedHeads from(int64_t head) const {
    return {codes + head * kHeadWords, weights + head};
  }
};

template <int kHeads>
struct RoundQueries {
  static constexpr int kThreads = kTileKeys;

  ops::Select op;
  RoundedHeads out;

  __device__ void operator()() const {
    out.from(int64_t{blockIdx.x} * kHeads).template fill<kHeads>(op, blockIdx.x);
  }
};

// Consecutive heads, of which the lanes with t = lane % 4 sum the t-th kLaneHeads.
template <int kLaneHeads>
class WarpQueries {
 public:
  // The weights stay in shared memory, padded so that the four quarters use different banks.
  struct alignas(16) Weights {
    float of_quarter[4][kLaneHeads + 4];
  };

  // Heads from `count` on belong to no row, and repeat the last.
  __device__ WarpQueries(const RoundedHeads& heads, int first, int count, Weights& weights)
      : weights_(reinterpret_cast<const float4*>(weights.of_quarter[lane_index() % 4])) {
    const int column = lane_index() / 4;
    const int quarter = lane_index() % 4;
#pragma unroll
    for (int product = 0; product < kProducts; ++product) {
      const int head = min(first + column / 2 * kLaneHeads + 2 * product + column % 2, count - 1);
      const auto* words = reinterpret_cast<const uint4*>(heads.from(head).codes) + 2 * quarter;
      codes_[product][0] = words[0];
      codes_[product][1] = words[1];
    }
#pragma unroll
    for (int i = 0; i < 4 * kLaneHeads / kWarp; ++i) {
      const int head = i * kWarp + lane_index();
      weights.of_quarter[head / kLaneHeads][head % kLaneHeads] =
          heads.weights[min(first + head, count - 1)];
    }
    __syncwarp();
  }

  // The lane's share of the scores of two keys, rows g and g + 8 of the products.
  __device__ float2 score(const LaneKey& upper, const LaneKey& lower) const {
    constexpr int kTogether = 4;  // products that hide each other's latency
    constexpr int kOrigin = std::bit_cast<int>(kSumOrigin);
    float2 total{0, 0};
#pragma unroll
    for (int first = 0; first < kProducts; first += kTogether) {
      int sums[kTogether][4];
#pragma unroll
      for (auto& four : sums) four[0] = four[1] = four[2] = four[3] = kOrigin;
#pragma unroll
      for (int step = 0; step < kLaneWords / 2; ++step) {
        const uint32_t keys[4] = {upper.words[2 * step], lower.words[2 * step],
                                  upper.words[2 * step + 1], lower.words[2 * step + 1]};
#pragma unroll
        for (int i = 0; i < kTogether; ++i) {
          const uint4& codes = codes_[first + i][step / 2];
          mma_int8(sums[i], keys, step % 2 ? codes.z : codes.x, step % 2 ? codes.w : codes.y);
        }
      }
#pragma unroll
      for (int i = 0; i < kTogether; i += 2) {
        const float4 weights = weights_[(first + i) / 2];
        add_heads(total, sums[i], weights.x, weights.y);
        add_heads(total, sums[i + 1], weights.z, weights.w);
      }
    }
    // Fusing these into a later sum would score equal keys differently in different lanes.
    return {__fmul_rn(total.x, upper.scale), __fmul_rn(total.y, lower.scale)};
  }

 private:
  static constexpr int kProducts = kLaneHeads / 2;

  static __device__ float rectified(int sum) {
    return __saturatef(__int_as_float(sum) - kSumOrigin);
  }

  static __device__ void add_heads(float2& total, const int (&sums)[4], float even, float odd) {
    total.x = fmaf(odd, rectified(sums[1]), fmaf(even, rectified(sums[0]), total.x));
    total.y = fmaf(odd, rectified(sums[3]), fmaf(even, rectified(sums[2]), total.y));
  }

  uint4 codes_[kProducts][2];
  const float4* weights_;
};

// Lanes that differ in `bit` each hold a share of two scores. The lower gets the whole first one,
// and the higher the second.
__device__ float trade(float first, float second, int bit) {
  const bool higher = lane_index() & bit;
  return (higher ? second : first) + __shfl_xor_sync(kAllLanes, higher ? first : second, bit);
}

template <RowEncoding kEncoding, int kHeads, bool kWide>
struct Score {
  static constexpr int kThreads = kTileKeys;
  static constexpr int kBlocksPerSm = kScoringBlocksPerSm;
  static constexpr int kWarps = kThreads / kWarp;
  static constexpr int kRows = kWide ? kWideBlockHeads / kHeads : 1;
  static constexpr int kLaneHeads = kWide ? kWideBlockHeads / kWarps / 4 : kHeads / 4;
  static constexpr int kRowLanes = kHeads / kLaneHeads;  // that share a row and a key
  static constexpr int kStages = kWide ? 2 : 4;

  using Queries = WarpQueries<kLaneHeads>;
  using Run = KeyRun<kEncoding>;
  using Lists = Collector<kRows>;

  struct Shared {
    Run tiles[kStages][kWarps];
    typename Lists::Shared lists;
    typename Queries::Weights warp_weights[kWarps];
    alignas(16) uint32_t codes[kWide ? 1 : kHeads * kHeadWords];
    float weights[kWide ? 1 : kHeads];
  };

  ops::Select op;
  Candidates candidates;
  RoundedHeads rounded;  // of all rows, for wide blocks

  __device__ void operator()() const {
    auto& memory = shared<Shared>();
    const RowTile rows = kWide ? RowTile::numbered(op.batch, blockIdx.x, kRows)
                               : RowTile::single(op.batch, blockIdx.x);
    if (rows.count == 0) return;
    const int tiles = Lists::begin(candidates, op.keys, rows, memory.lists);
    if (tiles == 0) return;
    const int visible = rows.visible(op.keys, rows.count - 1);

    // Each lane looks up the warp's run in one of 32 tiles, so that few copies wait for an address.
    uint64_t run_addresses = 0;
    const auto start_copy = [&](int tile) {
      if (tile % kWarp == 0) run_addresses = locate_run(*rows.chunk, tile + lane_index(), visible);
      const uint64_t address = __shfl_sync(kAllLanes, run_addresses, tile % kWarp);
      if (address != 0) {
        memory.tiles[tile % kStages][warp_index()].start_copy(access::pointer(Address{address}));
      }
      commit_copies();
    };
#pragma unroll 1
    for (int tile = 0; tile < kStages - 1; ++tile) start_copy(tile);

    const RoundedHeads heads =
        kWide ? rounded.from(rows.first * kHeads) : RoundedHeads{memory.codes, memory.weights};
    if constexpr (!kWide) heads.template fill<kHeads>(op, rows.first);
    __syncthreads();
    const int first_head = kWide ? warp_index() * 4 * kLaneHeads : 0;
    const int quarter = lane_index() % 4;
    const unsigned peers = 0x11111111U * ((1 << kRowLanes) - 1) << (quarter & -kRowLanes);
    Lists lists(candidates, rows, memory.lists, (first_head + quarter * kLaneHeads) / kHeads,
                peers);
    const Queries queries(heads, first_head, rows.count * kHeads,
                          memory.warp_weights[warp_index()]);
    for (int tile = 0; tile < tiles; ++tile) {
      await_copies<kStages - 2>();
      const bool overfull = lists.end_tile();
      start_copy(tile + kStages - 1);
      if (overfull) lists.prune();
#pragma unroll 1
      for (int i = 0; i < (kWide ? kWarps : 1); ++i) {
        const int run = kWide ? i : warp_index();
        const int first_key = Lists::first_key(candidates, tile) + run * kRunKeys;
        if (first_key >= visible) break;
        score_run(queries, memory.tiles[tile % kStages][run], first_key, lists);
      }
    }
    lists.finish();
  }

  // Zero past the last key.
  __device__ uint64_t locate_run(const ChunkInfo& chunk, int tile, int visible) const {
    const int key = Lists::first_key(candidates, tile) + warp_index() * kRunKeys;
    if (key >= visible) return 0;
    const auto rows_per_page = static_cast<int>(op.keys.rows_per_page);
    return reinterpret_cast<uint64_t>(access::log_page(op.keys, chunk, key / rows_per_page) +
                                      key % rows_per_page * int64_t{4 * Run::kRowWords});
  }

  static __device__ void score_run(const Queries& queries, const Run& run, int first_key,
                                   Lists& lists) {
    const int key = lane_index() / 4;
    float2 early{};
    float2 late{};
#pragma unroll 1  // registers hold only half a run
    for (int first = 0; first < kRunKeys; first += 16) {
      early = late;
      late = queries.score(run.read(first + key), run.read(first + key + 8));
    }
    first_key += key + lane_index() % kRowLanes * 8;
    if constexpr (kRowLanes == 1) {
      lists.offer({early.x, early.y, late.x, late.y}, first_key, 8);
    } else if constexpr (kRowLanes == 2) {
      lists.offer({trade(early.x, early.y, 1), trade(late.x, late.y, 1)}, first_key, 16);
    } else {
      lists.offer({trade(trade(early.x, early.y, 1), trade(late.x, late.y, 1), 2)}, first_key, 0);
    }
  }
};

template <int kHeads, bool kWide>
void score(const ops::Select& op, int64_t tiles, const Candidates& candidates, Context& context) {
  RoundedHeads rounded{};
  if constexpr (kWide) {
    rounded.codes = context.workspace.take<uint32_t>(op.out.rows * kHeads * kHeadWords);
    rounded.weights = context.workspace.take<float>(op.out.rows * kHeads);
    launch(context, RoundQueries<kHeads>{op, rounded}, op.out.rows);
  }
  if (op.keys.format.encoding == RowEncoding::kInt8) {
    launch(context, Score<RowEncoding::kInt8, kHeads, kWide>{op, candidates, rounded}, tiles,
           candidates.parts);
  } else {
    launch(context, Score<RowEncoding::kFp4, kHeads, kWide>{op, candidates, rounded}, tiles,
           candidates.parts);
  }
}

}  // namespace

bool suits_tensor_cores(const ops::Select& op) {
  const RowFormat& format = op.keys.format;
  const int64_t heads = op.head_weights.cols;
  const auto offsets = static_cast<int64_t>(op.queries.address) | op.queries.pitch | op.keys.offset;
  return (format.encoding == RowEncoding::kInt8 || format.encoding == RowEncoding::kFp4) &&
         format.width == kTensorKeyWidth && (heads == 32 || heads == 64) &&
         op.keys.rows_per_page % kRunKeys == 0 && offsets % 16 == 0;
}

void score_single_rows(const ops::Select& op, const Candidates& candidates, Context& context) {
  const auto form = op.head_weights.cols == 32 ? score<32, false> : score<64, false>;
  form(op, op.out.rows, candidates, context);
}

void score_row_tiles(const ops::Select& op, int64_t tiles, const Candidates& candidates,
                     Context& context) {
  const auto form = op.head_weights.cols == 32 ? score<32, true> : score<64, true>;
  form(op, tiles, candidates, context);
}

}  // namespace longskim::cuda
