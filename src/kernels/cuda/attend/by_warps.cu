// Attention on the tensor cores of any GPU. A warp keeps 16 queries and their sums in registers,
// while tiles of keys pass through two places in shared memory.
//
// A latent is too wide for one warp's registers. So four warps share the same queries, each with a
// slice of 16 columns from every panel. They add up their parts of the scores through shared
// memory, and then each works out the same weights, for its own slice of the values.
#include "kernels/cuda/attend/fragments.cuh"
#include "kernels/cuda/attend/gather.cuh"
#include "kernels/cuda/instructions/matrix.cuh"
#include "kernels/cuda/launch.cuh"

namespace longskim::cuda::attend {
namespace {

template <int kKeyWidth>
struct ByWarps {
  static constexpr bool kLatent = kKeyWidth >= kLatentWidth;
  static constexpr int kValueWidth = kLatent ? kLatentWidth : kKeyWidth;
  static constexpr int kSlices = kLatent ? 4 : 1;
  static constexpr int kQueries = kLatent ? 32 : 64;
  static constexpr int kKeys = kLatent ? 32 : 64;
  static constexpr int kWarps = kQueries / kWarpQueries * kSlices;
  static constexpr int kThreads = kWarps * kWarp;
  static constexpr int kBlocksPerSm = kLatent ? 1 : kKeyWidth == 64 ? 3 : 2;

  // A step is 16 columns of a warp's slice.
  static constexpr int kPanelSteps = kPanelWidth / 16 / kSlices;
  static constexpr int kKeySteps = kKeyWidth / 16 / kSlices;
  static constexpr int kValueSteps = kValueWidth / 16 / kSlices;

  using OwnShare = Share<kQueries, kKeys>;
  using OwnGather = Gather<kQueries, kKeys, kKeyWidth, !kLatent, kWarps>;
  using Rows = typename OwnGather::Rows;
  using Queries = uint32_t[kKeySteps][4];
  using Scores = float[kKeys / 8][4];
  using Sums = float[2 * kValueSteps][4];

  struct Shared {
    typename OwnGather::Places places;
    float4 score_parts[kLatent ? kWarps : 1][kKeys / 8][kWarp];
  };

  Work work;

  __device__ void operator()() const {
    const OwnShare share(work);
    if (share.resigns()) return;
    auto& places = shared<Shared>().places;
    OwnGather gather(work, share, places, warp_index());
    const auto start = [&](int tile) {
      if (tile < share.end_tile()) gather.start(tile);
    };

    const int first_query = warp_index() / kSlices * kWarpQueries;
    start(share.first_tile());
    start(share.first_tile() + 1);
    Queries queries;
    load_queries(share, first_query, queries);
    WarpSoftmax softmax(share, first_query);
    Sums sums = {};
    for (int tile = share.first_tile(); tile < share.end_tile(); ++tile) {
      gather.finish(tile);
      __syncthreads();
      if (tile > share.first_tile()) start(tile + 1);
      if (first_query >= share.queries()) continue;

      Scores scores = {};
      score(queries, places.keys(tile), scores);
      if constexpr (kSlices > 1) add_slices(scores);
      fade(sums, softmax.weigh(scores, places.first_seers_of(tile)));
      add_values(scores, places.values(tile), sums);
    }
    write_results(share, first_query, sums, softmax.finish(share, slice() == 0),
                  [](int part) { return column_of(part / 2) + part % 2 * 8; });
  }

  static __device__ int slice() { return warp_index() % kSlices; }
  static __device__ int first_piece(int step) { return 2 * (slice() + step % kPanelSteps); }
  static __device__ int column_of(int step) {
    return step / kPanelSteps * kPanelWidth + first_piece(step) * kPieceWidth;
  }

  // Places past the last query repeat it.
  __device__ void load_queries(const OwnShare& share, int first_query, Queries& queries) const {
    const float scale = work.op.scale * kLog2E;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int query = first_query + lane_index() / kQueryLanes + 8 * half;
      const float* values = share.query(min(query, share.queries() - 1)) + own_column();
#pragma unroll
      for (int i = 0; i < 2 * kKeySteps; ++i) {
        const auto pair = *reinterpret_cast<const float2*>(values + column_of(i / 2) + i % 2 * 8);
        queries[i / 2][i % 2 * 2 + half] = pack_bf16(pair.x * scale, pair.y * scale);
      }
    }
  }

  static __device__ void score(const Queries& queries, Rows& keys, Scores& scores) {
    const int row = lane_index() / 16 * 8 + lane_index() % 8;
    const int piece = lane_index() / 8 % 2;
#pragma unroll
    for (int step = 0; step < kKeySteps; ++step) {
#pragma unroll
      for (int part = 0; part < kKeys / 8; part += 2) {
        uint32_t words[4];
        load_matrices(words, &keys.at(step / kPanelSteps, row, first_piece(step) + piece) +
                                 8 * part * kPanelPieces);
        mma_bf16(scores[part], queries[step], words[0], words[1]);
        mma_bf16(scores[part + 1], queries[step], words[2], words[3]);
      }
    }
  }

  static __device__ void add_slices(Scores& scores) {
    auto* parts = shared<Shared>().score_parts + (warp_index() - slice());
#pragma unroll
    for (int part = 0; part < kKeys / 8; ++part) {
      const auto& own = scores[part];
      parts[slice()][part][lane_index()] = {own[0], own[1], own[2], own[3]};
    }
    barrier_wait(1 + warp_index() / kSlices, kSlices * kWarp);
#pragma unroll
    for (int part = 0; part < kKeys / 8; ++part) {
      float4 sum = parts[0][part][lane_index()];
#pragma unroll
      for (int other = 1; other < kSlices; ++other) {
        const float4 more = parts[other][part][lane_index()];
        sum = {sum.x + more.x, sum.y + more.y, sum.z + more.z, sum.w + more.w};
      }
      scores[part][0] = sum.x;
      scores[part][1] = sum.y;
      scores[part][2] = sum.z;
      scores[part][3] = sum.w;
    }
  }

  static __device__ void add_values(const Scores& weights, Rows& values, Sums& sums) {
    const int row = lane_index() % 16;
    const int piece = lane_index() / 16;
#pragma unroll
    for (int part = 0; part < kKeys / 8; part += 2) {
      const auto& low = weights[part];
      const auto& high = weights[part + 1];
      const uint32_t packed[4] = {pack_bf16(low[0], low[1]), pack_bf16(low[2], low[3]),
                                  pack_bf16(high[0], high[1]), pack_bf16(high[2], high[3])};
#pragma unroll
      for (int step = 0; step < kValueSteps; ++step) {
        uint32_t words[4];
        load_matrices_transposed(words,
                                 &values.at(step / kPanelSteps, row, first_piece(step) + piece) +
                                     8 * part * kPanelPieces);
        mma_bf16(sums[2 * step], packed, words[0], words[1]);
        mma_bf16(sums[2 * step + 1], packed, words[2], words[3]);
      }
    }
  }
};

}  // namespace

Form latent_form(int64_t key_width) {
  return key_width == kLatentWidth ? form_of<ByWarps<kLatentWidth>>()
                                   : form_of<ByWarps<kLatentKeyWidth>>();
}

Form grouped_form(int64_t width) {
  return width == 64 ? form_of<ByWarps<64>>() : form_of<ByWarps<128>>();
}

}  // namespace longskim::cuda::attend
