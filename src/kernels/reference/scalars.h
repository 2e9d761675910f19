// Arithmetic on single values that several ops use, in every back end.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "base/anywhere.h"

namespace longskim::reference {

LONGSKIM_ANYWHERE float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }
LONGSKIM_ANYWHERE float softplus(float x) {
  return std::max(x, 0.0F) + std::log1p(std::exp(-std::fabs(x)));
}

LONGSKIM_ANYWHERE float largest_size(const float* values, int64_t count) {
  float largest = 0;
  for (int64_t i = 0; i < count; ++i) largest = std::max(largest, std::fabs(values[i]));
  return largest;
}

// Of scores + bias.
LONGSKIM_ANYWHERE float sum_of_two_largest(const float* scores, const float* bias, int64_t count) {
  float first = -INFINITY;
  float second = -INFINITY;
  for (int64_t i = 0; i < count; ++i) {
    const float value = scores[i] + bias[i];
    second = std::max(second, std::min(first, value));
    first = std::max(first, value);
  }
  return first + second;
}

// Rounds a run of values to whole multiples, up to ±limit, of one scale.
struct Quantizer {
  float scale;
  float inverse;

  LONGSKIM_ANYWHERE Quantizer(const float* values, int64_t count, float limit)
      : scale(largest_size(values, count) / limit), inverse(scale > 0x1p-126F ? 1 / scale : 0) {}

  LONGSKIM_ANYWHERE int32_t code(float value) const {
    return static_cast<int32_t>(std::lrint(value * inverse));
  }
  LONGSKIM_ANYWHERE float rounded(float value) const {
    return static_cast<float>(code(value)) * scale;
  }
};

// Highest first. Orders NaN too, so that a selection is well defined whatever the scores.
LONGSKIM_ANYWHERE uint64_t rank_key(float score, int64_t index) {
  const auto bits = std::bit_cast<uint32_t>(score + 0.0F);  // adding zero turns -0 into +0
  const uint32_t ordered = bits >> 31 ? ~bits : bits | 0x80000000;
  return uint64_t{ordered} << 32 | ~static_cast<uint32_t>(index);
}

LONGSKIM_ANYWHERE int32_t index_of(uint64_t rank_key) { return static_cast<int32_t>(~rank_key); }

LONGSKIM_ANYWHERE float score_of(uint64_t rank_key) {
  const auto ordered = static_cast<uint32_t>(rank_key >> 32);
  return std::bit_cast<float>(ordered >> 31 ? ordered & 0x7FFFFFFF : ~ordered);
}

}  // namespace longskim::reference
