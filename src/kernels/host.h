// The weights and selections of a back end whose memory is the host's. For kernels/ only.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "base/stored_matrix.h"
#include "kernels/precision.h"
#include "kernels/ranges.h"

namespace longskim::host {

using namespace access;

// What ops need besides their own fields.
struct Context {
  Precision precision;
  std::vector<StoredMatrix> weights;  // by id

  const StoredMatrix& matrix(const Weight& weight) const { return weights[weight.id]; }
  const StoredMatrix& matrix(const WeightBank& bank, int32_t expert) const {
    return weights[bank.first.id + expert];
  }
  // Null for an absent weight.
  const float* vector(const Weight& weight) const {
    return weight ? reinterpret_cast<const float*>(matrix(weight).values) : nullptr;
  }
};

// One row of a selection, less its padding.
inline std::span<const int32_t> selected_rows(const Tensor& selection, int64_t row) {
  const int32_t* first = row_of<int32_t>(selection, row);
  return {first,
          std::partition_point(first, first + selection.cols, [](int32_t i) { return i >= 0; })};
}

}  // namespace longskim::host
