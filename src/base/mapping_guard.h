// Touching a mapped page that its file has lost, or that the disk cannot deliver, raises SIGBUS.
// Under a guard the process lives on: the whole range turns to zeros, and the owner must ask
// before it trusts anything that was computed from it.
#pragma once

#include <cstddef>
#include <span>

namespace longskim {

struct GuardedRange;

class MappingGuard {
 public:
  // `mapping` is a whole mapping, and must outlive this.
  explicit MappingGuard(std::span<const std::byte> mapping);
  ~MappingGuard();
  MappingGuard(const MappingGuard&) = delete;
  MappingGuard& operator=(const MappingGuard&) = delete;

  bool has_failed() const;

 private:
  GuardedRange& range_;
};

}  // namespace longskim
