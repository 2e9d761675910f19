// Score-and-select, in two steps. Scoring blocks each stream a *part* of the keys, every so-manyth
// tile, past a few rows, and keep a bounded list of the best for each row. Then each row's lists
// are merged and cut to size.
//
// A candidate is a 64-bit *rank* (reference::rank_key). No two are equal, so a list is a set: the
// order in which threads happen to fill it cannot reach the result.
#pragma once

#include <algorithm>

#include "kernels/cuda/kernels.h"

namespace longskim::cuda {

// A scoring block has this many threads, and takes in as many keys at once.
inline constexpr int kTileKeys = 128;

// What scoring leaves in the workspace.
struct Candidates {
  struct Row {
    int visible;  // keys
    int lists;    // the parts that had keys, or 0 if all ranks are in merged(), in order
    int merged_size;
    int merged_lists;
  };

  struct List {
    uint64_t floor;  // the row's best ranks all reach the lowest of its lists' floors
    int size;
  };

  int keep;
  int parts;
  Row* rows = nullptr;
  List* lists = nullptr;             // [rows, parts]
  uint64_t* listed_ranks = nullptr;  // [rows, parts, capacity()]
  uint64_t* merged_ranks = nullptr;  // [rows, parts × keep], if there is more than one part

  // A list that is longer than this after a tile is pruned.
  constexpr int limit() const { return 2 * keep; }
  constexpr int64_t capacity() const { return limit() + kTileKeys; }

  // Up to this many keys, it is quicker for one block to rank them all than to merge lists.
  constexpr int most_unlisted() const {
    return parts > 1 ? static_cast<int>(std::min<int64_t>(int64_t{parts} * keep, 16384)) : 0;
  }

  constexpr List& list(int64_t row, int part) const { return lists[row * parts + part]; }
  constexpr uint64_t* listed(int64_t row, int part) const {
    return listed_ranks + (row * parts + part) * capacity();
  }
  constexpr uint64_t* merged(int64_t row) const { return merged_ranks + row * parts * keep; }
};

// Both ways to score fill this many blocks on a multiprocessor.
inline constexpr int kScoringBlocksPerSm = 2;

// score_plain.cu: any shape, one row to a block.
void score_plain(const ops::Select& op, const Candidates& candidates, Context& context);

// Turns a selection of places in a pool into one of keys.
void find_keys_in_pool(const ops::Select& op, Context& context);

// score_tensor.cu: 32 or 64 heads of kTensorKeyWidth against int8 or FP4 keys. A block's tile is
// one row, or as many rows of one chunk as have kWarpHeads or kWideBlockHeads heads.
inline constexpr int kTensorKeyWidth = 128;
inline constexpr int kWarpHeads = 128;
inline constexpr int kWideBlockHeads = 4 * kWarpHeads;
bool suits_tensor_cores(const ops::Select& op);
void score_on_tensor_cores(const ops::Select& op, int64_t tiles, int64_t tile_rows,
                           const Candidates& candidates, Context& context);

// merge.cu
void merge_candidates(const Candidates& candidates, const Tensor& out, Context& context);

}  // namespace longskim::cuda
