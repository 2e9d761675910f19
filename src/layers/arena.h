// A stack of tensors in one block of a back end's memory.
#pragma once

#include <algorithm>

#include "base/arithmetic.h"
#include "base/budget.h"
#include "kernels/tensor.h"

namespace longskim {

class Arena {
 public:
  // With no block it only measures how large one must be.
  Arena() = default;
  Arena(Address start, int64_t bytes) : start_(start), limit_(bytes) {}

  Tensor take(Element element, int64_t rows, int64_t cols) {
    const Tensor tensor = Tensor::dense(start_ + used_, element, rows, cols);
    used_ += round_up(rows * tensor.pitch, Buffer::kAlignment);
    LONGSKIM_CHECK(used_ <= limit_);
    peak_ = std::max(peak_, used_);
    return tensor;
  }

  Tensor taken() const { return Tensor::dense(start_, Element::kByte, 1, used_); }
  int64_t used() const { return used_; }
  void release_to(int64_t used) { used_ = used; }
  int64_t peak() const { return peak_; }

 private:
  Address start_ = Address::kNull;
  int64_t limit_ = INT64_MAX;
  int64_t used_ = 0;
  int64_t peak_ = 0;
};

}  // namespace longskim
