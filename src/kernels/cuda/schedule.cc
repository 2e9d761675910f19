#include "kernels/cuda/schedule.h"

#include <algorithm>

namespace longskim::cuda {

void Schedule::clear() {
  ops_.clear();
  first_open_wave_ = waves_ = 0;
}

void Schedule::add(const Footprint& footprint, int launches, const Effort& each, bool may_overlap) {
  const auto recent = std::span(ops_).last(std::min<size_t>(ops_.size(), kReach));
  int wave = may_overlap ? first_open_wave_ : waves_;
  for (const Placed& earlier : recent) {
    if (earlier.end_wave() > wave && earlier.footprint.conflicts_with(footprint)) {
      wave = earlier.end_wave();
    }
  }
  waves_ = std::max(waves_, wave + launches);

  if (recent.size() == kReach) first_open_wave_ = std::max(first_open_wave_, recent[0].end_wave());
  if (!may_overlap) first_open_wave_ = waves_;
  ops_.push_back({footprint, each, launches, wave});
}

// From the last op to the first, so that each leaves room for those that it needs.
void Schedule::balance() {
  std::vector<std::vector<const Placed*>> waves(waves_);
  for (const Placed& op : ops_) {
    for (int wave = op.wave; wave < op.end_wave(); ++wave) waves[wave].push_back(&op);
  }
  const auto added_time = [&](const Placed& op, int first_wave) {
    float added = 0;
    for (const auto& wave : std::span(waves).subspan(first_wave, op.launches)) {
      Effort others;
      for (const Placed* other : wave) others = others.beside(other->each);
      added += others.beside(op.each).microseconds() - others.microseconds();
    }
    return added;
  };

  int first_out_of_reach = waves_;
  for (auto op = ops_.rbegin(); op != ops_.rend(); ++op) {
    const auto later = std::span(op.base(), ops_.end());
    if (later.size() > kReach)
      first_out_of_reach = std::min(first_out_of_reach, later[kReach].wave);
    int end = first_out_of_reach;
    for (const Placed& other : later.first(std::min<size_t>(later.size(), kReach))) {
      if (other.wave < end && other.footprint.conflicts_with(op->footprint)) end = other.wave;
    }
    if (end == op->end_wave()) continue;

    for (int wave = op->wave; wave < op->end_wave(); ++wave) std::erase(waves[wave], &*op);
    for (int wave = op->wave + 1; wave + op->launches <= end; ++wave) {
      constexpr float kTie = 0.01F;
      if (added_time(*op, wave) < added_time(*op, op->wave) + kTie) op->wave = wave;
    }
    for (int wave = op->wave; wave < op->end_wave(); ++wave) waves[wave].push_back(&*op);
  }
}

std::span<const Schedule::Slot> Schedule::sorted() {
  slots_.clear();
  for (const Placed& op : ops_) {
    for (int wave = op.wave; wave < op.end_wave(); ++wave) {
      slots_.push_back({wave, op.each.microseconds(), static_cast<int>(slots_.size())});
    }
  }
  std::ranges::stable_sort(
      slots_, {}, [](const Slot& slot) { return std::pair(slot.wave, -slot.microseconds); });
  return slots_;
}

}  // namespace longskim::cuda
