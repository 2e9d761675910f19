#include "engine/disk/stream_plan.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/arithmetic.h"
#include "checkpoint/matrix_cache.h"

namespace longskim {
namespace {

// For a model with no experts to set the size of a slot.
constexpr int64_t kMostStripBytes = 8 << 20;

// While shared weights stream, slots beyond these would keep less than resident weights do.
constexpr int64_t kSlotsForPassingThrough = 64;

constexpr int64_t kMostRowsAtOnce = 64;

int64_t room_for_rows(StoredMatrix matrix, int64_t rows) {
  matrix.rows = std::min(rows, matrix.rows);
  return ReadRoom::bytes_for(matrix);
}

}  // namespace

StreamPlan::StreamPlan(const Model& model, std::span<const StoredMatrix> stored,
                       const std::vector<bool>& elsewhere)
    : stored_(stored),
      keeping_(stored.size(), Keeping::kAsPlaced),
      rows_together_(stored.size(), 16),
      slots_(MatrixCache::kLeastSlots) {
  note_uses(ops_of_step(model, 1, 1));
  in_a_step_ = routed_layers_.size();
  note_uses(ops_of_draft(model));

  for (int32_t id = 0; id < std::ssize(stored); ++id) {
    const TensorEntry& entry = model.tensors().entries[id];
    const bool is_elsewhere = !elsewhere.empty() && elsewhere[id];
    if (is_elsewhere || entry.use != WeightUse::kMatrix || !entry.is_in_checkpoint() ||
        stored[id].storage == Storage::kInt8) {
      keeping_[id] = Keeping::kAsPlaced;
    }
    const int64_t bytes = resident_bytes(stored[id], entry.use);
    const int64_t room = ReadRoom::bytes_for(stored[id]);
    if (keeping_[id] != Keeping::kAsPlaced && !entry.stays_on_host) bytes_read_directly_ += bytes;
    if (keeping_[id] == Keeping::kAsPlaced) {
      if (!is_elsewhere) placed_bytes_ += bytes;
    } else if (keeping_[id] == Keeping::kExpert) {
      ++expert_matrices_;
      expert_bytes_ += bytes;
      expert_room_ = std::max(expert_room_, room);
    } else if (keeping_[id] == Keeping::kInStrips) {
      streamed_shared_bytes_ += bytes;
      bytes_for_shared_ += room;
      slot_bytes_ = std::max(slot_bytes_, room_for_rows(stored[id], rows_together_[id]));
    } else {
      looked_up_bytes_ += bytes;
    }
  }
  std::erase_if(shared_, [&](int32_t id) { return keeping_[id] != Keeping::kInStrips; });
  slot_bytes_ = std::max(slot_bytes_, expert_room_);
  if (expert_matrices_ == 0) {
    const int64_t strip = std::min(bytes_for_shared_ / 256, kMostStripBytes);
    slot_bytes_ = std::max(slot_bytes_, round_up(strip, kDiskBlockBytes));
  }
}

void StreamPlan::note_product(const Weight& weight, int64_t rows_together) {
  if (std::exchange(keeping_[weight.id], Keeping::kInStrips) != Keeping::kInStrips) {
    shared_.push_back(weight.id);
  }
  const StoredMatrix& matrix = stored_[weight.id];
  if (matrix.storage == Storage::kFp8) {
    rows_together = std::lcm<int64_t>(rows_together, matrix.block.rows);
  }
  rows_together_[weight.id] = std::lcm(rows_together_[weight.id], rows_together);
}

void StreamPlan::note_uses(std::span<const Op> ops) {
  for (const Op& op : ops) note_use(op);
  find_routed_layers(ops, routed_layers_);
}

void StreamPlan::note_use(const Op& op) {
  if (const auto* product = std::get_if<ops::Matmul>(&op)) {
    note_product(product->weight, 1);
  } else if (const auto* transposed = std::get_if<ops::MatmulTransposed>(&op)) {
    note_product(transposed->weight, transposed->group_rows);  // whose rows are summed
  } else if (const auto* experts = std::get_if<ops::ExpertMatmul>(&op)) {
    std::fill_n(&keeping_[experts->weights.first.id], experts->weights.count, Keeping::kExpert);
  } else if (const auto* lookup = std::get_if<ops::Lookup>(&op);
             lookup && lookup->out.element == Element::kF32) {
    Keeping& keeping = keeping_[lookup->table.id];
    if (keeping == Keeping::kAsPlaced) keeping = Keeping::kInRows;
    row_room_ = std::max(row_room_, room_for_rows(stored_[lookup->table.id], 1));
  }
}

int64_t StreamPlan::rows_at_once() const {
  return std::clamp<int64_t>(slot_bytes_ / row_room_, 1, kMostRowsAtOnce);
}

int64_t StreamPlan::strip_rows(int32_t id) const {
  const StoredMatrix& matrix = stored_[id];
  const int64_t step = rows_together_[id];
  int64_t rows = std::min(matrix.rows, matrix.rows * slot_bytes_ / stored_bytes(matrix));
  rows = round_up(rows, step);
  while (room_for_rows(matrix, rows) > slot_bytes_) rows -= step;
  return rows;
}

int64_t StreamPlan::bytes() const {
  return placed_bytes_ + ReadRoom::charge_for(resident_room_) +
         ReadRoom::charge_for(slots_ * slot_bytes_) +
         ReadRoom::charge_for(rows_at_once() * row_room_) +
         RoutingForecast::scratch_bytes(RouterLimits(routed_layers_));
}

void StreamPlan::spend(int64_t bytes) {
  const int64_t needed = bytes_for_shared_;
  const int64_t allowed =
      bytes >= needed ? needed : bytes - std::min(bytes / 4, kSlotsForPassingThrough * slot_bytes_);
  // Spread evenly over the step, so that the disk has work while resident weights are multiplied.
  int64_t passed = 0;
  for (const int32_t id : shared_) {
    const int64_t room = ReadRoom::bytes_for(stored_[id]);
    passed += room;
    const int64_t due = passed == needed ? allowed : 1.0 * allowed / needed * passed;
    if (allowed < needed && resident_room_ + room > std::min(due, allowed)) continue;
    keeping_[id] = Keeping::kResident;
    resident_room_ += room;
    bytes_for_shared_ -= room;
    streamed_shared_bytes_ -= stored_bytes(stored_[id]);
  }
  const int64_t useful = expert_matrices_ + (bytes_for_shared_ > 0 ? kSlotsForPassingThrough : 0);
  const int64_t cache_bytes = slots_ * slot_bytes_ + bytes - resident_room_;
  if (bytes_for_shared_ == 0 && expert_room_ > 0) slot_bytes_ = expert_room_;
  slots_ = std::min(cache_bytes / slot_bytes_, slots_ + useful);
}

double StreamPlan::share_of_experts_cached() const {
  if (expert_matrices_ == 0 || streamed_shared_bytes_ > 0) return 0;
  return std::min(1.0 * slots_ / expert_matrices_, 1.0);
}

}  // namespace longskim
