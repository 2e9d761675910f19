#include "state/layout.h"

#include <numeric>

#include "base/arithmetic.h"
#include "base/budget.h"

namespace longskim {

bool StateLayout::allow_stride(int64_t stride) {
  LONGSKIM_CHECK(logs_.empty());
  page_tokens_ = std::lcm(page_tokens_, stride);
  return page_tokens_ <= kMaxPageTokens;
}

Log StateLayout::log(const RowFormat& format, int64_t heads, int64_t stride) {
  LONGSKIM_CHECK(page_tokens_ % stride == 0);
  const Log log{format, heads, stride, page_tokens_ / stride, page_bytes_};
  page_bytes_ += bytes_of(log);
  return logs_.emplace_back(log);
}

Carry StateLayout::carry(const RowFormat& format, int64_t rows) {
  const Carry carry{format, rows, carry_bytes_};
  carry_bytes_ += bytes_of(carry);
  return carries_.emplace_back(carry);
}

int64_t StateLayout::bytes_of(const Log& log) {
  return round_up(log.heads * log.rows_per_page * encoded_bytes(log.format), Buffer::kAlignment);
}

int64_t StateLayout::bytes_of(const Carry& carry) {
  return round_up(carry.rows * encoded_bytes(carry.format), Buffer::kAlignment);
}

int64_t StateLayout::pages_for(int64_t tokens) const { return ceil_div(tokens, page_tokens_); }

int64_t StateLayout::sequence_bytes(int64_t tokens) const {
  return carry_bytes_ + pages_for(tokens) * (page_bytes_ + int64_t{sizeof(Address)});
}

}  // namespace longskim
