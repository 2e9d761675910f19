// Runs products with shared matrices that pass through the cache a strip of rows at a time. Every
// step uses the strips in the same order, so the next ones are always being read.
#pragma once

#include "checkpoint/matrix_cache.h"
#include "engine/disk/stream_plan.h"

namespace longskim {

class StripsFromDisk {
 public:
  // The strips are the first `count` entries of the cache, in the order of use, and `first_entry`
  // is where each weight starts. All must outlive this.
  StripsFromDisk(const StreamPlan& plan, std::span<const int32_t> first_entry, int32_t count,
                 MatrixCache& cache, Backend& backend)
      : plan_(plan), first_entry_(first_entry), count_(count), cache_(cache), backend_(backend) {}

  void multiply(const ops::Matmul& op);
  void multiply(const ops::MatmulTransposed& op);

  double waited_seconds() const { return waited_seconds_; }

 private:
  // Calls use(first row, rows) for each strip that holds any of rows [first, end), with the strip
  // placed as the whole weight.
  template <class Use>
  void for_each_strip(const Weight& weight, int64_t first, int64_t end, const Use& use);

  void read_after(int32_t entry);

  const StreamPlan& plan_;
  const std::span<const int32_t> first_entry_;
  const int32_t count_;
  MatrixCache& cache_;
  Backend& backend_;
  int32_t last_entry_ = 0;
  double waited_seconds_ = 0;
};

}  // namespace longskim
