// Scoring on the tensor cores. A block keeps its rows' queries in registers from start to end, and
// keys stream through shared memory. It takes one of three forms:
//
//   one row       for decoding. It rounds its own queries, to save a launch.
//   a few rows    for a draft: as many as one warp holds, so that the keys are read only once.
//   wide          for prefill: each warp has rows of its own, and scores the whole of each tile.
//
// In the first two, which are bound by reading the keys, each warp scores one run of a tile.
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/select/collector.cuh"
#include "kernels/cuda/select/warp_queries.cuh"

namespace longskim::cuda {
namespace {

template <int kHeads>
struct RoundQueries {
  static constexpr int kThreads = kTileKeys;

  ops::Select op;
  RoundedHeads out;

  __device__ void operator()() const {
    out.from(int64_t{blockIdx.x} * kHeads).template fill<kHeads>(op, blockIdx.x);
  }
};

// Lanes that differ in `bit` each hold a share of two scores. The lower gets the whole first one,
// and the higher the second.
__device__ float trade(float first, float second, int bit) {
  const bool higher = lane_index() & bit;
  return (higher ? second : first) + __shfl_xor_sync(kAllLanes, higher ? first : second, bit);
}

template <RowEncoding kEncoding, int kHeads, int kRows>
struct Score {
  static constexpr int kThreads = kTileKeys;
  static constexpr int kBlocksPerSm = kScoringBlocksPerSm;
  static constexpr int kWarps = kThreads / kWarp;
  static constexpr bool kWide = kRows * kHeads == kWideBlockHeads;
  static constexpr int kLaneHeads = (kRows > 1 ? kWarpHeads : kHeads) / 4;
  static constexpr int kRowLanes = kHeads / kLaneHeads;  // that share a row and a key
  static constexpr int kStages = kWide ? 2 : 4;

  using Queries = WarpQueries<kLaneHeads>;
  using Run = KeyRun<kEncoding>;
  using Lists = Collector<kRows>;

  struct Shared {
    Run tiles[kStages][kWarps];
    typename Lists::Shared lists;
    typename Queries::Weights warp_weights[kWarps];
    alignas(16) uint32_t codes[kRows > 1 ? 1 : kHeads* kHeadWords];
    float weights[kRows > 1 ? 1 : kHeads];
  };

  ops::Select op;
  Candidates candidates;
  RoundedHeads rounded;  // of all rows, unless a block has only one

  __device__ void operator()() const {
    auto& memory = shared<Shared>();
    const RowTile rows = kRows > 1 ? RowTile::numbered(op.batch, blockIdx.x, kRows)
                                   : RowTile::single(op.batch, blockIdx.x);
    if (rows.count == 0) return;
    const int tiles = Lists::begin(candidates, op, rows, memory.lists);
    if (tiles == 0) return;
    const int visible = rows.visible(op, rows.count - 1);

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
        kRows > 1 ? rounded.from(rows.first * kHeads) : RoundedHeads{memory.codes, memory.weights};
    if constexpr (kRows == 1) heads.template fill<kHeads>(op, rows.first);
    __syncthreads();
    const int first_head = kWide ? warp_index() * kWarpHeads : 0;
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

template <int kHeads, int kRows>
void score_tiles(const ops::Select& op, int64_t tiles, const Candidates& candidates,
                 Context& context) {
  RoundedHeads rounded{};
  if constexpr (kRows > 1) {
    rounded.codes = context.workspace.take<uint32_t>(op.out.rows * kHeads * kHeadWords);
    rounded.weights = context.workspace.take<float>(op.out.rows * kHeads);
    launch(context, RoundQueries<kHeads>{op, rounded}, op.out.rows);
  }
  if (op.keys.format.encoding == RowEncoding::kInt8) {
    launch(context, Score<RowEncoding::kInt8, kHeads, kRows>{op, candidates, rounded}, tiles,
           candidates.parts);
  } else {
    launch(context, Score<RowEncoding::kFp4, kHeads, kRows>{op, candidates, rounded}, tiles,
           candidates.parts);
  }
}

template <int kHeads>
auto form_for(int64_t tile_rows) {
  if (tile_rows == 1) return score_tiles<kHeads, 1>;
  if (tile_rows == kWarpHeads / kHeads) return score_tiles<kHeads, kWarpHeads / kHeads>;
  return score_tiles<kHeads, kWideBlockHeads / kHeads>;
}

}  // namespace

bool suits_tensor_cores(const ops::Select& op) {
  const RowFormat& format = op.keys.format;
  const int64_t heads = op.head_weights.cols;
  const auto offsets = static_cast<int64_t>(op.queries.address) | op.queries.pitch | op.keys.offset;
  return op.block == 1 && !op.pool &&
         (format.encoding == RowEncoding::kInt8 || format.encoding == RowEncoding::kFp4) &&
         format.width == kTensorKeyWidth && (heads == 32 || heads == 64) &&
         op.keys.rows_per_page % kRunKeys == 0 && offsets % 16 == 0;
}

void score_on_tensor_cores(const ops::Select& op, int64_t tiles, int64_t tile_rows,
                           const Candidates& candidates, Context& context) {
  const auto form = op.head_weights.cols == 32 ? form_for<32>(tile_rows) : form_for<64>(tile_rows);
  form(op, tiles, candidates, context);
}

}  // namespace longskim::cuda
