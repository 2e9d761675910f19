// The per-sequence state that a model declares: logs, which grow, and carries, which do not.
#pragma once

#include <vector>

#include "kernels/tensor.h"

namespace longskim {

class StateLayout {
 public:
  // A page holds every log's rows for this many tokens, so a sequence has a single page table.
  static constexpr int64_t kBasePageTokens = 256;
  static constexpr int64_t kMaxPageTokens = 8192;

  // Lengthens pages to a multiple of `stride`, before any log is declared. False if they would grow
  // past kMaxPageTokens.
  bool allow_stride(int64_t stride);

  Log log(const RowFormat& format, int64_t heads = 1, int64_t stride = 1);
  Carry carry(const RowFormat& format, int64_t rows);

  const std::vector<Log>& logs() const { return logs_; }
  const std::vector<Carry>& carries() const { return carries_; }
  int64_t page_tokens() const { return page_tokens_; }
  int64_t page_bytes() const { return page_bytes_; }
  int64_t carry_bytes() const { return carry_bytes_; }

  // Within a page, and within the carries. Each is padded to a cache line.
  static int64_t bytes_of(const Log& log);
  static int64_t bytes_of(const Carry& carry);

  int64_t pages_for(int64_t tokens) const;
  int64_t sequence_bytes(int64_t tokens) const;  // carries, pages and page table

 private:
  std::vector<Log> logs_;
  std::vector<Carry> carries_;
  int64_t page_tokens_ = kBasePageTokens;
  int64_t page_bytes_ = 0;
  int64_t carry_bytes_ = 0;
};

}  // namespace longskim
