#include "engine/disk/strips_from_disk.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "engine/disk/waiting.h"

namespace longskim {

// The last strips of a step are followed by the first of the next.
void StripsFromDisk::read_after(int32_t entry) {
  const int64_t reach = std::min<int64_t>(cache_.window() / 2, count_ - 1);
  for (int32_t i = 1; i <= reach; ++i) {
    const int32_t earlier_guess = (last_entry_ + i) % count_;
    if ((earlier_guess - entry + count_) % count_ > reach) cache_.release(earlier_guess);
  }
  for (int32_t i = 1; i <= reach; ++i) cache_.want((entry + i) % count_, Urgency::kNow);
  cache_.read_on();
  last_entry_ = entry;
}

template <class Use>
void StripsFromDisk::for_each_strip(const Weight& weight, int64_t first, int64_t end,
                                    const Use& use) {
  const int64_t rows = plan_.strip_rows(weight.id);
  for (int64_t strip = first / rows; strip * rows < end; ++strip) {
    const auto entry = static_cast<int32_t>(first_entry_[weight.id] + strip);
    cache_.want(entry, Urgency::kNow);
    read_after(entry);
    const StoredMatrix matrix = wait_for(entry, cache_, backend_, waited_seconds_).matrix;
    backend_.place(weight.id, matrix, WeightUse::kMatrix);
    use(strip * rows, matrix.rows);
    backend_.place(weight.id, {}, WeightUse::kMatrix);
    cache_.release(entry);
  }
}

void StripsFromDisk::multiply(const ops::Matmul& op) {
  const int64_t outputs = op.out.cols / op.groups;
  const auto start_of = [&](int64_t group) { return op.first_row + group * op.group_rows; };
  const auto multiply_strip = [&](int64_t strip_start, int64_t strip_rows) {
    for (int64_t group = 0; group < op.groups; ++group) {
      const int64_t first = std::max(start_of(group), strip_start);
      const int64_t end = std::min(start_of(group) + outputs, strip_start + strip_rows);
      if (first >= end) continue;
      backend_.submit(
          ops::Matmul{.weight = op.weight,
                      .x = op.x.columns(group * op.weight.cols, op.weight.cols),
                      .out = op.out.columns(group * outputs + first - start_of(group), end - first),
                      .first_row = first - strip_start,
                      .keep_float32 = op.keep_float32});
    }
  };
  for_each_strip(op.weight, op.first_row, start_of(op.groups - 1) + outputs, multiply_strip);
}

// A strip holds whole groups.
void StripsFromDisk::multiply(const ops::MatmulTransposed& op) {
  const auto multiply_strip = [&](int64_t strip_start, int64_t strip_rows) {
    const int64_t first = strip_start / op.group_rows;
    ops::MatmulTransposed part = op;
    part.groups = std::min(ceil_div(strip_rows, op.group_rows), op.groups - first);
    for (Tensor* tensor : {&part.x, &part.out}) {
      const int64_t width = tensor->cols / op.groups;
      *tensor = tensor->columns(first * width, part.groups * width);
    }
    backend_.submit(part);
  };
  for_each_strip(op.weight, 0, op.groups * op.group_rows, multiply_strip);
}

}  // namespace longskim
