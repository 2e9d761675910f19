#include "kernels/cuda/schedule.h"

#include <algorithm>

namespace longskim::cuda {

void Schedule::clear() {
  ops_.clear();
  slots_.clear();
  first_open_wave_ = waves_ = 0;
}

void Schedule::add(const Footprint& footprint, int launches, bool may_overlap) {
  const auto recent = std::span(ops_).last(std::min<size_t>(ops_.size(), kReach));
  int wave = may_overlap ? first_open_wave_ : waves_;
  for (const Placed& earlier : recent) {
    if (earlier.end_wave > wave && earlier.footprint.conflicts_with(footprint)) {
      wave = earlier.end_wave;
    }
  }
  for (int i = 0; i < launches; ++i) slots_.push_back({wave++, static_cast<int>(slots_.size())});
  waves_ = std::max(waves_, wave);

  if (recent.size() == kReach) first_open_wave_ = std::max(first_open_wave_, recent[0].end_wave);
  if (!may_overlap) first_open_wave_ = waves_;
  ops_.push_back({footprint, wave});
}

std::span<const Schedule::Slot> Schedule::sorted() {
  std::ranges::sort(slots_, {}, [](const Slot& slot) { return std::pair(slot.wave, slot.launch); });
  return slots_;
}

}  // namespace longskim::cuda
