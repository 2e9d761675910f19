// The state of one stream of tokens: a position, pages of log rows, and carries.
#pragma once

#include <memory>
#include <vector>

#include "state/block.h"

namespace longskim {

// What a sequence can start from. Nothing in it changes.
struct Snapshot {
  int64_t position = 0;
  std::vector<std::shared_ptr<StateBlock>> pages;  // the last may hold rows past the position
  std::shared_ptr<StateBlock> carries;             // null if there are none
  std::shared_ptr<const Buffer> logits;            // float32, after the last token; may be null
  int64_t whole_from = 0;                          // see Sequence::whole_from

  bool is_partial() const { return position < whole_from; }
};

class Sequence {
 public:
  // Empty, with room in its page table for `capacity` tokens. Pages are taken as it grows. The
  // division and the back end must outlive it.
  Sequence(const StateDivision& division, Backend& backend, int64_t capacity);

  int64_t position() const { return position_; }
  int64_t capacity() const { return capacity_; }

  // Before this position, the upper layers of a model with a tail have not caught up, and neither
  // their carries nor the logits are right.
  int64_t whole_from() const { return whole_from_; }
  void set_whole_from(int64_t position) { whole_from_ = position; }

  // A sequence at the same position, which shares the pages and has a copy of the carries.
  Sequence fork() const;

  // Logs can be cut anywhere, but carries cannot be run backwards: with them, `position` must be
  // the sequence's own.
  Snapshot snapshot(int64_t position) const;

  // For undoing a step that was abandoned. The copy must be of the present position.
  std::unique_ptr<StateBlock> copy_carries() const;
  void restore_carries(std::unique_ptr<StateBlock> copy) { carries_ = std::move(copy); }

  // Only while it is empty.
  void resume(const Snapshot& snapshot);

  // Makes the pages for the next `tokens` tokens exist and belong to this sequence alone.
  void prepare(int64_t tokens);
  void advance(int64_t tokens) { position_ += tokens; }

  // As the ops on one part of the state see them.
  Address carries(int part) const { return carries_->address(division_->parts()[part].carry_part); }
  Address page_table(int part) const { return page_tables_[part]->address(); }

 private:
  const StateLayout& layout() const { return division_->layout(); }
  void set_page(int64_t index, std::shared_ptr<StateBlock> page);

  const StateDivision* division_;
  Backend* backend_;
  int64_t capacity_;
  int64_t position_ = 0;
  int64_t whole_from_ = 0;
  std::unique_ptr<StateBlock> carries_;
  std::vector<std::unique_ptr<Allocation>> page_tables_;  // for each part
  std::vector<std::shared_ptr<StateBlock>> pages_;
};

}  // namespace longskim
