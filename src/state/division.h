// How a model's state is shared out among GPUs and pinned host memory. Each part has pages and
// carries of its own, in which its logs and carries lie at new offsets.
#pragma once

#include <map>

#include "kernels/backend.h"
#include "state/layout.h"

namespace longskim {

class StateDivision {
 public:
  struct Part {
    Place place;
    int64_t page_bytes = 0;
    int64_t carry_bytes = 0;
    int carry_part = 0;  // whose carries go with these logs: those in its GPU's own memory
  };

  // Where one log or carry went.
  struct Home {
    int part;
    int64_t offset;
    int64_t bytes;
  };
  using Homes = std::map<int64_t, Home>;  // by offset in the layout

  // The maps are by offset. What they leave out goes to the first GPU. The layout must outlive
  // this.
  explicit StateDivision(const StateLayout& layout, const std::map<int64_t, Place>& log_places = {},
                         const std::map<int64_t, Place>& carry_places = {});

  const StateLayout& layout() const { return *layout_; }
  const std::vector<Part>& parts() const { return parts_; }
  const Homes& logs() const { return logs_; }
  const Homes& carries() const { return carries_; }

 private:
  int part_at(Place place);

  const StateLayout* layout_;
  std::vector<Part> parts_;
  Homes logs_, carries_;
};

}  // namespace longskim
