// Latent attention on Hopper, whose warpgroups multiply straight out of shared memory, 64 queries
// at a time. The queries and two places for tiles of keys fill it.
//
// Three warpgroups have a job each. The leader scores a tile, shares the weights, and sums the
// first half of the values' columns. The follower sums the second half. The loader gathers the next
// tile meanwhile.
#include "kernels/cuda/attend/fragments.cuh"
#include "kernels/cuda/attend/gather.cuh"
#include "kernels/cuda/instructions/warpgroup.cuh"
#include "kernels/cuda/launch.cuh"

namespace longskim::cuda::attend {

template <int kKeyWidth>
struct ByWarpgroups {
  static constexpr bool kHopperOnly = true;
  static constexpr int kQueries = 64;
  static constexpr int kKeys = 64;
  static constexpr int kThreads = 3 * kWarpgroup;
  static constexpr int kBlocksPerSm = 1;
  static constexpr int kHalfWidth = kLatentWidth / 2;

  using OwnShare = Share<kQueries, kKeys>;
  using OwnGather = Gather<kQueries, kKeys, kKeyWidth, false, kWarpgroup / kWarp>;
  using Rows = typename OwnGather::Rows;
  using Scores = float[kKeys / 8][4];
  using Sums = float[kHalfWidth / 8][4];

  struct Shared {
    Tile<kQueries, kKeyWidth> queries;
    Tile<kQueries, kKeys> weights;
    typename OwnGather::Places places;
    Factors factors[kWarpgroup / kQueryLanes];  // a tile's fades, and at last the normalisers
  };

  enum Barrier {
    kPlaceFull = 1,    // and the next, for the second place; loader to leader
    kPlaceFree = 3,    // likewise; both others to the loader
    kWeightsFull = 5,  // leader and follower. The first time, it tells that the queries are in.
    kWeightsFree,      // follower to leader
  };

  Work work;

  __device__ void operator()() const {
#ifdef LONGSKIM_HAS_WARPGROUPS
    const OwnShare share(work);
    if (share.resigns()) return;
    const int warpgroup = __shfl_sync(kAllLanes, warp_index(), 0) / (kWarpgroup / kWarp);
    if (warpgroup == 0) {
      raise_registers<208>();
      lead(share);
    } else if (warpgroup == 1) {
      raise_registers<208>();
      follow(share);
    } else {
      lower_registers<88>();
      load(share);
    }
#endif
  }

  static __device__ int own_warp() { return warp_index() % (kWarpgroup / kWarp); }
  static __device__ Factors& own_factors() {
    return shared<Shared>().factors[threadIdx.x % kWarpgroup / kQueryLanes];
  }

  __device__ void load(const OwnShare& share) const {
    OwnGather gather(work, share, shared<Shared>().places, own_warp());
    for (int tile = share.first_tile(); tile < share.end_tile(); ++tile) {
      if (tile >= share.first_tile() + 2) barrier_wait(kPlaceFree + tile % 2, kThreads);
      gather.start(tile);
      gather.finish(tile);
      publish_to_warpgroups();
      barrier_arrive(kPlaceFull + tile % 2, 2 * kWarpgroup);
    }
  }

  __device__ void lead(const OwnShare& share) const {
    auto& block = shared<Shared>();
    load_queries(share);
    WarpSoftmax softmax(share, own_warp() * kWarpQueries);
    Sums sums = {};
    barrier_wait(kWeightsFull, 2 * kWarpgroup);
    for (int tile = share.first_tile(); tile < share.end_tile(); ++tile) {
      barrier_wait(kPlaceFull + tile % 2, 2 * kWarpgroup);
      Scores scores = {};
      score(block.places.keys(tile), scores);
      const Factors fades = softmax.weigh(scores, block.places.first_seers_of(tile));
      barrier_wait(kWeightsFree, 2 * kWarpgroup);
      store_weights(scores);
      hand_over(fades);
      add_values(share, tile, 0, fades, sums);
    }
    const Factors normalisers = softmax.finish(share, true);
    barrier_wait(kWeightsFree, 2 * kWarpgroup);
    hand_over(normalisers);
    write(share, 0, normalisers, sums);
  }

  __device__ void follow(const OwnShare& share) const {
    load_queries(share);
    Sums sums = {};
    barrier_wait(kWeightsFull, 2 * kWarpgroup);
    const auto take_over = [] {
      barrier_arrive(kWeightsFree, 2 * kWarpgroup);
      barrier_wait(kWeightsFull, 2 * kWarpgroup);
      return own_factors();
    };
    for (int tile = share.first_tile(); tile < share.end_tile(); ++tile) {
      add_values(share, tile, kHalfWidth, take_over(), sums);
    }
    write(share, kHalfWidth, take_over(), sums);
  }

  // By the leader and the follower, with 16 lanes to a query. Places past the last query repeat it.
  __device__ void load_queries(const OwnShare& share) const {
    constexpr int kLanes = kPanelWidth / 4;
    constexpr int kAtOnce = 2 * kWarpgroup / kLanes;
    const int lane = lane_index() % kLanes;
    const auto query_of = [](int i) {
      return i * kAtOnce + static_cast<int>(threadIdx.x) / kLanes;
    };
    const float scale = work.op.scale * kLog2E;
    uint2 packed[kQueries / kAtOnce][Rows::kPanels];  // no load can pass a store, so these wait
#pragma unroll
    for (int i = 0; i < kQueries / kAtOnce; ++i) {
      const float* values = share.query(min(query_of(i), share.queries() - 1));
#pragma unroll
      for (int panel = 0; panel < Rows::kPanels; ++panel) {
        const float4 four = reinterpret_cast<const float4*>(values)[panel * kLanes + lane];
        packed[i][panel] = {pack_bf16(four.x * scale, four.y * scale),
                            pack_bf16(four.z * scale, four.w * scale)};
      }
    }
#pragma unroll
    for (int i = 0; i < kQueries / kAtOnce; ++i) {
#pragma unroll
      for (int panel = 0; panel < Rows::kPanels; ++panel) {
        uint4& piece = shared<Shared>().queries.at(panel, query_of(i), lane / 2);
        reinterpret_cast<uint2*>(&piece)[lane % 2] = packed[i][panel];
      }
    }
    publish_to_warpgroups();
  }

  static __device__ void score(const Rows& keys, Scores& scores) {
    const SharedMatrix left(&shared<Shared>().queries), right(&keys);
    begin_products(scores);
#pragma unroll
    for (int step = 0; step < kKeyWidth / 16; ++step) {
      const int bytes = step / 4 * sizeof keys.pieces[0] + step % 4 * 32;
      multiply_by_rows(scores, left + bytes, right + bytes);
    }
    await_products(scores);
  }

  static __device__ void store_weights(const Scores& weights) {
#pragma unroll
    for (int part = 0; part < kKeys / 8; ++part) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int query = own_warp() * kWarpQueries + lane_index() / kQueryLanes + 8 * half;
        auto* pairs = reinterpret_cast<uint32_t*>(&shared<Shared>().weights.at(0, query, part));
        pairs[own_column() / 2] = pack_bf16(weights[part][2 * half], weights[part][2 * half + 1]);
      }
    }
    publish_to_warpgroups();
  }

  static __device__ void hand_over(Factors factors) {
    if (own_column() == 0) own_factors() = factors;
    barrier_wait(kWeightsFull, 2 * kWarpgroup);
  }

  static __device__ void add_values(const OwnShare& share, int tile, int first_column,
                                    Factors fades, Sums& sums) {
    auto& block = shared<Shared>();
    const auto& panel = block.places.values(tile).pieces[first_column / kPanelWidth];
    const SharedMatrix left(&block.weights), right(&panel, sizeof panel);
    fade(sums, fades);
    begin_products(sums);
#pragma unroll
    for (int step = 0; step < kKeys / 16; ++step) {
      multiply_by_columns(sums, left + step * 32, right + step * 16 * sizeof panel[0]);
    }
    await_products(sums);
    if (tile + 2 < share.end_tile()) barrier_arrive(kPlaceFree + tile % 2, kThreads);
  }

  static __device__ void write(const OwnShare& share, int first_column, Factors normalisers,
                               const Sums& sums) {
    write_results(share, own_warp() * kWarpQueries, sums, normalisers,
                  [&](int part) { return first_column + 8 * part; });
  }
};

Form hopper_latent_form(int64_t key_width) {
  return key_width == kLatentWidth ? form_of<ByWarpgroups<kLatentWidth>>()
                                   : form_of<ByWarpgroups<kLatentKeyWidth>>();
}

}  // namespace longskim::cuda::attend
