#include "state/block.h"

namespace longskim {
namespace {

int64_t bytes_of(const StateDivision::Part& part, StateBlock::Kind kind) {
  return kind == StateBlock::Kind::kPage ? part.page_bytes : part.carry_bytes;
}

}  // namespace

StateBlock::StateBlock(const StateDivision& division, Backend& backend, Kind kind)
    : division_(division), backend_(backend), kind_(kind) {
  const char* purpose = kind == Kind::kPage ? "the context" : "a sequence's state";
  for (const StateDivision::Part& part : division.parts()) {
    const int64_t bytes = bytes_of(part, kind);
    parts_.push_back(bytes > 0 ? backend.allocate_at(part.place, bytes, purpose) : nullptr);
  }
}

Tensor StateBlock::bytes_in(int part) const {
  return Tensor::dense(address(part), Element::kByte, 1, bytes_of(division_.parts()[part], kind_));
}

void StateBlock::clear() {
  for (int part = 0; part < std::ssize(parts_); ++part) {
    if (parts_[part]) backend_.submit(ops::Clear{bytes_in(part)});
  }
}

void StateBlock::copy_from(const StateBlock& other) {
  for (int part = 0; part < std::ssize(parts_); ++part) {
    if (parts_[part]) backend_.submit(ops::Copy{other.bytes_in(part), bytes_in(part)});
  }
}

}  // namespace longskim
