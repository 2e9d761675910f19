#pragma once

#include <cstdint>

namespace longskim {

// The largest number up to `most` that passes, or 0. Those below one that passes must pass too.
template <class Test>
int64_t largest_passing(int64_t most, const Test& passes) {
  int64_t least = 0;
  while (least < most) {
    const int64_t middle = (least + most + 1) / 2;
    passes(middle) ? least = middle : most = middle - 1;
  }
  return least;
}

}  // namespace longskim
