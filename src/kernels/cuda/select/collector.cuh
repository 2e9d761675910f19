// A scoring block's lists of candidates. Each row has a cut, which at least `keep` of its listed
// ranks reach, and only ranks that reach it are added. A list that has grown too long is pruned,
// which raises the cut. That costs a few passes over 2 × keep ranks for every `keep` or so added,
// so even keys in ascending order of score take bounded time and memory.
#pragma once

#include "kernels/cuda/select/ranker.cuh"
#include "kernels/cuda/select/select.h"
#include "kernels/ranges.h"
#include "kernels/reference/scalars.h"

namespace longskim::cuda {

// Consecutive rows of one chunk.
struct RowTile {
  const ChunkInfo* chunk;
  int64_t first;
  int count;

  static __device__ RowTile single(const Batch& batch, int64_t row) {
    // With one chunk, this saves a load that all others would wait for.
    const int chunk = batch.chunks.rows > 1 ? *access::row_of<int>(batch.chunk_of_row, row) : 0;
    return {&access::chunk_at(batch, chunk), row, 1};
  }

  // With each chunk cut into tiles of `size` rows. Empty past the last.
  static __device__ RowTile numbered(const Batch& batch, int64_t number, int size) {
    for (int64_t index = 0; index < batch.chunks.rows; ++index) {
      const ChunkInfo& chunk = access::chunk_at(batch, index);
      if (const int64_t left = chunk.rows - number * size; left > 0) {
        return {&chunk, chunk.first_row + number * size, left < size ? int(left) : size};
      }
      number -= ceil_div(chunk.rows, size);
    }
    return {};
  }

  // How many keys a row may rank. Blocks, and places in a pool, count as keys in this folder.
  __device__ int visible(const ops::Select& op, int row) const {
    if (row >= count) return 0;
    const int64_t tokens = chunk->position + (first - chunk->first_row) + row + 1;
    return static_cast<int>(access::ranked_count(op, tokens / op.keys.stride));
  }
};

// The block's part is blockIdx.y. Each thread scores keys for one of the tile's rows.
template <int kRows>
class Collector {
 public:
  static constexpr int kRowThreads = kTileKeys / kRows;

  struct Shared {
    Ranker<kTileKeys> ranker;
    uint64_t cuts[kRows];
    uint64_t bests[kRows][kRowThreads];
    int sizes[kRows];
    int visible[kRows];
  };

  // Says how far the rows see, and returns the number of tiles of keys that this block must score.
  // If that is none, the block has nothing more to do.
  static __device__ int begin(const Candidates& candidates, const ops::Select& op,
                              const RowTile& rows, Shared& shared) {
    const int visible = rows.visible(op, rows.count - 1);
    if (const int row = static_cast<int>(threadIdx.x); row < kRows) {
      const int seen = kRows == 1 ? visible : rows.visible(op, row);
      shared.cuts[row] = kLowestCut;
      shared.sizes[row] = 0;
      shared.visible[row] = seen;
      if (part() == 0 && row < rows.count) {
        const int lists = min(tiles_of(seen), candidates.parts);
        candidates.rows[rows.first + row] = {seen, seen > candidates.most_unlisted() ? lists : 0};
      }
    }
    if (visible <= candidates.keep) return 0;
    return (tiles_of(visible) - part() + candidates.parts - 1) / candidates.parts;
  }

  static __device__ int first_key(const Candidates& candidates, int tile) {
    return (part() + tile * candidates.parts) * kTileKeys;
  }

  // After a barrier that follows begin(). `peers` are the lanes of this warp with the same row.
  __device__ Collector(const Candidates& candidates, const RowTile& rows, Shared& shared, int row,
                       unsigned peers)
      : candidates_(candidates),
        shared_(shared),
        first_row_(rows.first),
        row_(row),
        peers_(peers),
        visible_(shared.visible[row]),
        listing_(visible_ > candidates.most_unlisted() || candidates.parts == 1),
        ranks_(listing_ ? candidates.listed(rows.first + row, part())
                        : candidates.merged(rows.first + row)) {}

  // The scores of keys first_key, first_key + step and so on. Those that the row cannot see may be
  // anything. The whole warp calls it.
  template <int kCount>
  __device__ void offer(const float (&scores)[kCount], int first_key, int step) {
    uint64_t ranks[kCount];
    bool taken[kCount];
    int places[kCount];
    int added = 0;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int key = first_key + i * step;
      ranks[i] = reference::rank_key(scores[i], key);
      taken[i] = key < visible_ && ranks[i] >= cut_;
      if (kTracksBest && taken[i]) best_ = std::max(best_, ranks[i]);
      const unsigned takers = __ballot_sync(kAllLanes, taken[i]) & peers_;
      places[i] = added + count_lower_lanes(takers);
      added += __popc(takers);
    }
    const int leader = __ffs(static_cast<int>(peers_)) - 1;
    int start = 0;
    if (lane_index() == leader && listing_ && added > 0) {
      start = atomicAdd(&shared_.sizes[row_], added);
      overfull_ |= start + added > candidates_.limit();
    }
    start = __shfl_sync(kAllLanes, start, leader);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (taken[i]) ranks_[listing_ ? start + places[i] : first_key + i * step] = ranks[i];
    }
  }

  // A barrier, due between one tile's offers and the next's. Says whether prune() is due too.
  __device__ bool end_tile() const { return __syncthreads_or(overfull_); }

  // Lists that are nearly full go with those that are, to save interruptions.
  __device__ void prune() {
    const int keep = candidates_.keep;
#pragma unroll 1
    for (int row = 0; row < kRows; ++row) {
      const int size = shared_.sizes[row];
      if (size <= candidates_.limit() - keep / 4) continue;
      uint64_t* ranks = candidates_.listed(first_row_ + row, part());
      const uint64_t cut = shared_.ranker.find_cut(ranks, size, keep, keep + keep / 8);
      const int kept = shared_.ranker.filter(
          ranks, size, cut, [&](int number, uint64_t rank) { ranks[number] = rank; });
      if (threadIdx.x == 0) {
        shared_.cuts[row] = cut;
        shared_.sizes[row] = kept;
      }
    }
    __syncthreads();
    cut_ = shared_.cuts[row_];
    overfull_ = false;
  }

  // Describes the lists. If n of them each have keep / n ranks that reach their own floor, then
  // `keep` ranks reach the lowest floor. As parts take tiles in turn, their floors are alike, and
  // not many more do. A part with less than a tile of keys is left out of that count.
  __device__ void finish() const {
    if constexpr (kTracksBest) {
      shared_.bests[row_][warp_index() * __popc(peers_) + count_lower_lanes(peers_)] = best_;
    }
    __syncthreads();
    if (const int size = shared_.sizes[row_]; size > 0 && bests_suffice(share(row_))) {
      int higher = 0;
#pragma unroll 16
      for (const uint64_t other : shared_.bests[row_]) higher += other > best_;
      if (higher == share(row_) - 1) candidates_.list(first_row_ + row_, part()) = {best_, size};
    }
#pragma unroll 1
    for (int row = 0; row < kRows; ++row) {
      const int size = shared_.sizes[row];
      const int wanted = share(row);
      if (size == 0 || bests_suffice(wanted)) continue;
      uint64_t floor = wanted > 0 ? kLowestCut : UINT64_MAX;
      if (wanted > 0 && wanted < candidates_.keep) {
        const uint64_t* ranks = candidates_.listed(first_row_ + row, part());
        floor = shared_.ranker.find_cut(ranks, size, wanted, wanted + wanted / 4);
      }
      if (threadIdx.x == 0) candidates_.list(first_row_ + row, part()) = {floor, size};
    }
  }

 private:
  // Where many threads score a row, the best that each has seen give a floor without a search.
  static constexpr bool kTracksBest = kRowThreads >= kWarp;

  __device__ bool bests_suffice(int share) const {
    return kTracksBest && share > 0 && share < candidates_.keep && share <= kRowThreads / 2;
  }

  // How many ranks must reach this list's floor.
  __device__ int share(int row) const {
    const int counted = min(max(shared_.visible[row] / kTileKeys, 1), candidates_.parts);
    return part() < counted ? (candidates_.keep + counted - 1) / counted : 0;
  }

  static __device__ int part() { return static_cast<int>(blockIdx.y); }
  static __device__ int tiles_of(int keys) { return (keys + kTileKeys - 1) / kTileKeys; }

  const Candidates& candidates_;
  Shared& shared_;
  const int64_t first_row_;
  const int row_;
  const unsigned peers_;
  const int visible_;
  const bool listing_;
  uint64_t* const ranks_;
  uint64_t cut_ = kLowestCut;
  uint64_t best_ = 0;
  bool overfull_ = false;
};

}  // namespace longskim::cuda
