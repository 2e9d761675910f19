// One page of every log, or one set of all the carries, in the memory of a back end.
#pragma once

#include "state/division.h"

namespace longskim {

class StateBlock {
 public:
  enum class Kind { kPage, kCarries };

  // Uninitialised. The division and the back end must outlive it.
  StateBlock(const StateDivision& division, Backend& backend, Kind kind);

  // Null where the part has no state of this kind.
  Address address(int part) const {
    return parts_[part] ? parts_[part]->address() : Address::kNull;
  }

  void clear();
  void copy_from(const StateBlock& other);

  struct Extent {
    Address address;
    int64_t bytes;
  };

  // Where its rows lie, in the layout's order and so the same on every device. Of a page, only the
  // rows that its first `tokens` tokens have filled.
  std::vector<Extent> extents(int64_t tokens) const;

 private:
  Tensor bytes_in(int part) const;

  const StateDivision& division_;
  Backend& backend_;
  const Kind kind_;
  std::vector<std::unique_ptr<Allocation>> parts_;
};

}  // namespace longskim
