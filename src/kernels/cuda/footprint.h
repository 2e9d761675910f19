// The memory that an op reads and writes, from which follows whether two ops may run at once.
#pragma once

#include <array>

#include "kernels/ops.h"

namespace longskim::cuda {

class Footprint {
 public:
  explicit Footprint(const Op& op);

  void add_scratch(Address start, int64_t bytes);

  bool conflicts_with(const Footprint& other) const;
  int64_t largest_output_bytes() const { return largest_output_bytes_; }

 private:
  // Only the GPU knows where a sequence's state is, so logs and carries go by their offsets.
  enum class Space : uint8_t { kMemory, kLogs, kCarries };

  struct Range {
    uint64_t begin, end;
    Space space;
    bool written;
  };

  template <class AnyOp>
  void add_fields(const AnyOp& op);
  template <class... Parts>
  void reads(const Parts&... parts);
  template <class... Parts>
  void writes(const Parts&... parts);

  void add(const Tensor& tensor, bool written);
  void add(const Batch& batch, bool written);
  void add(const Log& log, bool written);
  void add(const Carry& carry, bool written);
  void add(const History& history, bool written);

  std::array<Range, 12> ranges_;
  int count_ = 0;
  int64_t largest_output_bytes_ = 0;
  bool uses_state_ = false;
  // Pages, page tables and carries are cleared, copied and uploaded by their addresses, never as
  // floats. Such an op may be touching any state.
  bool moves_raw_memory_ = false;
};

}  // namespace longskim::cuda
