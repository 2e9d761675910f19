#include "state/division.h"

namespace longskim {

StateDivision::StateDivision(const StateLayout& layout, const std::map<int64_t, Place>& log_places,
                             const std::map<int64_t, Place>& carry_places)
    : layout_(&layout), parts_(1) {
  const auto settle = [&](const auto& state, const std::map<int64_t, Place>& places,
                          int64_t Part::*used, Homes& homes) {
    const auto found = places.find(state.offset);
    const int part = part_at(found == places.end() ? Place{} : found->second);
    const int64_t bytes = StateLayout::bytes_of(state);
    if (bytes > 0) homes[state.offset] = {part, parts_[part].*used, bytes};
    parts_[part].*used += bytes;
  };
  for (const Log& log : layout.logs()) settle(log, log_places, &Part::page_bytes, logs_);
  for (const Carry& carry : layout.carries()) {
    settle(carry, carry_places, &Part::carry_bytes, carries_);
  }
}

int StateDivision::part_at(Place place) {
  for (int part = 0; part < std::ssize(parts_); ++part) {
    if (parts_[part].place == place) return part;
  }
  const int own = place.pinned ? part_at({place.gpu}) : static_cast<int>(parts_.size());
  parts_.push_back({.place = place, .carry_part = own});
  return static_cast<int>(parts_.size()) - 1;
}

}  // namespace longskim
