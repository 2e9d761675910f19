// One block's share of the work: its queries, its tiles of keys, and where its results go.
#pragma once

#include <cfloat>

#include "kernels/cuda/attend/work.h"
#include "kernels/ranges.h"

namespace longskim::cuda::attend {

// Scores are kept in powers of two.
inline constexpr float kLog2E = 1.44269504F;

// The top score before any key. Unlike -infinity, it can be taken from itself.
inline constexpr float kNoScore = -FLT_MAX;

inline constexpr uint8_t kSeenByNone = 255;

// One place in a tile. The block's queries from `first_seer` on may see it, and that never falls
// along a tile.
struct Key {
  const uint8_t* row = nullptr;  // null past the last key
  const uint8_t* value = nullptr;
  uint8_t first_seer = kSeenByNone;
};

// A query's softmax so far: its weights are 2^(score - top), and add up to `total`.
struct Softmax {
  float top, total;

  __device__ float normaliser() const { return total == 0 ? 0 : 1 / total; }
};

// The log's keys fill the first tiles, and the window's start a new one.
template <int kQueries, int kKeys>
class Share {
 public:
  __device__ explicit Share(const Work& work) : work_(work) {
    const ops::Attend& op = work.op;
    find_queries();
    position_ = static_cast<int>(chunk_->position + row_ - chunk_->first_row);
    const int last_position = position_ + (first_head_ + queries_ - 1) / work.group;
    log_keys_ = op.keys ? (last_position + 1) / work.stride : 0;
    if (op.selection) log_keys_ = min(log_keys_, static_cast<int>(op.selection.cols));

    const int tiles = tiles_of(log_keys_) + tiles_of(window_keys());
    const int each = (tiles + work.splits.value() - 1) / work.splits;
    first_tile_ = static_cast<int>(blockIdx.z) * each;
    end_tile_ = min(first_tile_ + each, tiles);
  }

  __device__ int queries() const { return queries_; }
  __device__ int first_tile() const { return first_tile_; }
  __device__ int end_tile() const { return end_tile_; }
  __device__ bool is_in_log(int tile) const { return tile < tiles_of(log_keys_); }

  // Whether there is nothing to do. If so, says as much to the merge.
  __device__ bool resigns() const {
    if (queries_ > 0 && (blockIdx.z == 0 || first_tile_ < end_tile_)) return false;
    const int query = static_cast<int>(threadIdx.x);
    if (query < queries_) report(query, {kNoScore, 0});
    return true;
  }

  template <bool kOwnValues>
  __device__ Key key(int tile, int place) const {
    const ops::Attend& op = work_.op;
    if (tile >= end_tile_) return {};
    if (!is_in_log(tile)) {
      const access::Window window(op, *chunk_, position_);
      const int64_t position = window.first + (tile - tiles_of(log_keys_)) * kKeys + place;
      if (position >= window.end) return {};
      const uint8_t* both = access::history_row(op.window, *chunk_, position);
      return {both, both, 0};
    }
    int index = tile * kKeys + place;
    if (index >= log_keys_) return {};
    if (op.selection) index = access::row_of<int32_t>(op.selection, row_)[index];
    if (index < 0) return {};
    const int rows_later = (index + 1) * work_.stride.value() - 1 - position_;
    const int64_t slot = blockIdx.y * op.keys.rows_per_page + index % work_.rows_per_page;
    const auto row_in = [&](const Log& log, int bytes) {
      return access::log_page(log, *chunk_, index / work_.rows_per_page) + slot * bytes;
    };
    return {
        row_in(op.keys, work_.key_bytes),
        kOwnValues ? row_in(op.values, work_.value_bytes) : nullptr,
        static_cast<uint8_t>(rows_later > 0 ? rows_later * work_.group.value() - first_head_ : 0)};
  }

  __device__ const float* query(int query) const {
    return access::row_of(work_.op.queries, row_of(query)) + head_of(query) * work_.key_width;
  }

  // The first split takes in the sink.
  __device__ Softmax first_softmax(int query) const {
    if (!work_.sinks || blockIdx.z > 0 || query >= queries_) return {kNoScore, 0};
    return {fmaxf(work_.sinks[head_of(query)] * kLog2E, kNoScore), 1};
  }

  __device__ float* result(int query) const {
    if (work_.splits.value() > 1)
      return work_.split_results + split_index(query) * work_.split_pitch();
    return access::row_of(work_.op.out, row_of(query)) + head_of(query) * work_.value_width;
  }

  __device__ void report(int query, const Softmax& softmax) const {
    if (work_.splits.value() == 1) return;
    work_.split_log_totals[split_index(query)] = softmax.top + log2f(softmax.total);
  }

 private:
  static __device__ int tiles_of(int keys) { return (keys + kKeys - 1) / kKeys; }

  __device__ void find_queries() {
    const Batch& batch = work_.op.batch;
    const int group = work_.group.value();
    const auto find_chunk = [&] {
      const bool alone = batch.chunks.rows == 1;  // which saves waiting for a load
      chunk_ =
          &access::chunk_at(batch, alone ? 0 : *access::row_of<int32_t>(batch.chunk_of_row, row_));
    };
    // Later rows see more keys, so their blocks go first.
    const int block = static_cast<int>(gridDim.x - 1 - blockIdx.x);
    if (!work_.spans_rows) {
      row_ = block / work_.blocks_of_row;
      first_head_ = block % work_.blocks_of_row * kQueries;
      queries_ = min(kQueries, group - first_head_);
      return find_chunk();
    }
    // The last blocks start the chunks after the first, unless another block already does.
    const int starts_chunk = block - work_.query_blocks + static_cast<int>(batch.chunks.rows);
    const int first =
        starts_chunk > 0 ? static_cast<int>(access::chunk_at(batch, starts_chunk).first_row) * group
                         : block * kQueries;
    row_ = first / work_.group;
    first_head_ = first % work_.group;
    find_chunk();
    const int end = static_cast<int>(chunk_->first_row + chunk_->rows) * group;
    const bool is_taken = starts_chunk > 0 && first % kQueries == 0;
    queries_ = is_taken ? 0 : min(kQueries - first % kQueries, end - first);
  }

  __device__ int window_keys() const {
    const access::Window window(work_.op, *chunk_, position_);
    return static_cast<int>(window.end - window.first);
  }
  __device__ int row_of(int query) const { return row_ + (first_head_ + query) / work_.group; }
  __device__ int head_of(int query) const {
    return static_cast<int>(blockIdx.y) * work_.group.value() + (first_head_ + query) % work_.group;
  }
  __device__ int64_t split_index(int query) const {
    return (row_of(query) * work_.op.heads + head_of(query)) * work_.splits.value() + blockIdx.z;
  }

  const Work& work_;
  const ChunkInfo* chunk_;
  int row_, position_, first_head_;  // of the first query; the head is counted within its group
  int queries_;
  int log_keys_;  // that the last query sees
  int first_tile_, end_tile_;
};

}  // namespace longskim::cuda::attend
