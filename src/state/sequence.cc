#include "state/sequence.h"

namespace longskim {

Sequence::Sequence(const StateDivision& division, Backend& backend, int64_t capacity)
    : division_(&division),
      backend_(&backend),
      capacity_(capacity),
      carries_(std::make_unique<StateBlock>(division, backend, StateBlock::Kind::kCarries)) {
  const int64_t pages = layout().pages_for(capacity);
  for (const StateDivision::Part& part : division.parts()) {
    page_tables_.push_back(backend.allocate_at({part.place.gpu}, pages * int64_t{sizeof(Address)},
                                               "a sequence's state"));
  }
  pages_.reserve(pages);
  carries_->clear();
}

void Sequence::set_page(int64_t index, std::shared_ptr<StateBlock> page) {
  for (int part = 0; part < std::ssize(page_tables_); ++part) {
    const Address address = page->address(part);
    backend_->upload(page_table(part) + index * int64_t{sizeof address},
                     std::as_bytes(std::span(&address, 1)));
  }
  if (index == std::ssize(pages_)) pages_.emplace_back();
  pages_[index] = std::move(page);
}

Sequence Sequence::fork() const {
  Sequence copy(*division_, *backend_, capacity_);
  copy.resume({position_, {pages_.begin(), pages_.begin() + layout().pages_for(position_)}});
  copy.whole_from_ = whole_from_;
  copy.carries_->copy_from(*carries_);
  return copy;
}

Snapshot Sequence::snapshot(int64_t position) const {
  Snapshot taken{position, {pages_.begin(), pages_.begin() + layout().pages_for(position)}};
  if (layout().carry_bytes() == 0) return taken;
  LONGSKIM_CHECK(position == position_);
  taken.carries = copy_carries();
  taken.whole_from = whole_from_;
  return taken;
}

std::unique_ptr<StateBlock> Sequence::copy_carries() const {
  auto copy = std::make_unique<StateBlock>(*division_, *backend_, StateBlock::Kind::kCarries);
  copy->copy_from(*carries_);
  return copy;
}

void Sequence::resume(const Snapshot& snapshot) {
  LONGSKIM_CHECK(pages_.empty() &&
                 std::ssize(snapshot.pages) == layout().pages_for(snapshot.position));
  position_ = snapshot.position;
  whole_from_ = snapshot.whole_from;
  for (const auto& page : snapshot.pages) set_page(std::ssize(pages_), page);
  if (snapshot.carries) carries_->copy_from(*snapshot.carries);
}

void Sequence::prepare(int64_t tokens) {
  LONGSKIM_CHECK(position_ + tokens <= capacity_);
  for (int64_t index = position_ / layout().page_tokens();
       index < layout().pages_for(position_ + tokens); ++index) {
    const bool exists = index < std::ssize(pages_);
    if (exists && pages_[index].use_count() == 1) continue;
    auto page = std::make_shared<StateBlock>(*division_, *backend_, StateBlock::Kind::kPage);
    if (exists) page->copy_from(*pages_[index]);
    set_page(index, std::move(page));
  }
}

}  // namespace longskim
