// An exact running top-k. Candidates are ranked by a total order, which makes the result that of a
// full sort however the keys are shared out.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <span>
#include <utility>

#include "kernels/cpu/kernel_table.h"
#include "kernels/reference/scalars.h"

namespace longskim::cpu {

// The best `keep` of the scores offered, which must come in order of their index.
class Candidates {
 public:
  static int64_t capacity(int64_t keep) { return 2 * keep + kKeyTile + 1; }

  Candidates() = default;
  Candidates(uint64_t* ranks, int64_t keep) : ranks_(ranks), keep_(keep) {}

  // A score at or below it is turned away. NaN while any may still be kept.
  float threshold() const { return threshold_; }

  void offer(const KernelTable& kernels, const float* scores, int64_t count, int64_t first_index) {
    int32_t found[kKeyTile];
    for (const int32_t i : std::span(found, kernels.find_above(scores, count, threshold_, found))) {
      ranks_[size_++] = reference::rank_key(scores[i], first_index + i);
    }
    if (size_ > 2 * keep_) prune();
  }

  // A block ranks by its best key, and the newest block first. One may span tiles of keys.
  void offer_blocks(const KernelTable& kernels, const float* scores, int64_t count,
                    int64_t first_key, int64_t block, int64_t visible_keys) {
    const auto close_block = [&] {
      if (open_block_ != 0) ranks_[size_++] = std::exchange(open_block_, 0);
    };
    const auto take = [&](float score, int64_t key) {
      const auto index = static_cast<int32_t>(key / block);
      if (reference::index_of(open_block_) != index) close_block();
      open_block_ = std::max(open_block_, reference::rank_key(score, index));
    };
    int32_t found[kKeyTile];
    for (const int32_t i : std::span(found, kernels.find_above(scores, count, threshold_, found))) {
      take(scores[i], first_key + i);
    }
    const int64_t end = first_key + count;
    if (count > 0 && end == visible_keys) take(INFINITY, end - 1);
    if (end == visible_keys || end % block == 0) close_block();
    if (size_ > 2 * keep_) prune();
  }

  void merge(Candidates& other) {
    prune();
    other.prune();
    size_ = std::copy_n(other.ranks_, other.size_, ranks_ + size_) - ranks_;
  }

  void write(int32_t* out) {
    prune();
    std::sort(out, std::transform(ranks_, ranks_ + size_, out, reference::index_of));
    std::fill(out + size_, out + keep_, -1);
  }

 private:
  void prune() {
    if (size_ <= keep_) return;
    std::nth_element(ranks_, ranks_ + keep_ - 1, ranks_ + size_, std::greater<>());
    size_ = keep_;
    threshold_ = reference::score_of(ranks_[keep_ - 1]);
  }

  uint64_t* ranks_ = nullptr;
  int64_t keep_ = 0;
  int64_t size_ = 0;
  uint64_t open_block_ = 0;  // its rank so far, or 0 for none
  float threshold_ = NAN;
};

}  // namespace longskim::cpu
