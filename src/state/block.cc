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

std::vector<StateBlock::Extent> StateBlock::extents(int64_t tokens) const {
  std::vector<Extent> found;
  const auto add = [&](const StateDivision::Homes& homes, int64_t offset, int64_t skip,
                       int64_t bytes) {
    if (bytes == 0) return;
    const StateDivision::Home& home = homes.at(offset);
    const Address start = address(home.part) + home.offset + skip;
    const bool joins =
        !found.empty() && found.back().address + found.back().bytes == start && parts_.size() == 1;
    if (!joins) found.push_back({start, 0});
    found.back().bytes += bytes;
  };
  if (kind_ == Kind::kCarries) {
    for (const Carry& carry : division_.layout().carries()) {
      add(division_.carries(), carry.offset, 0, carry.rows * encoded_bytes(carry.format));
    }
    return found;
  }
  for (const Log& log : division_.layout().logs()) {
    const int64_t row = encoded_bytes(log.format);
    for (int64_t head = 0; head < log.heads; ++head) {
      add(division_.logs(), log.offset, head * log.rows_per_page * row, tokens / log.stride * row);
    }
  }
  return found;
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
