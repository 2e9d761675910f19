// The arithmetic of an n-gram memory, for every back end.
#pragma once

#include "base/floats.h"
#include "kernels/access.h"
#include "kernels/ops.h"
#include "kernels/reference/scalars.h"

namespace longskim::reference {

// The int64 values of an ops::NgramRows' weights.
struct NgramTables {
  const uint8_t *classes, *hashing;
};

LONGSKIM_ANYWHERE int32_t ngram_row(const ops::NgramRows& op, const NgramTables& tables,
                                    int64_t row, int column) {
  const auto at = [](const uint8_t* table, int64_t i) {
    return reinterpret_cast<const uint64_t*>(table)[i];
  };
  const access::Token token(op.batch, row);
  const auto longest = static_cast<int>(op.ids.ring.rows) + 1;
  const auto columns = static_cast<int>(op.out.cols);
  const int length = 2 + column / (columns / (longest - 1));
  uint64_t hash = 0;
  for (int back = 0; back < length; ++back) {
    const int64_t position = token.position - back;
    const int32_t id =
        position < 0 ? op.padding : *access::history_row<int32_t>(op.ids, token.chunk, position);
    hash ^= at(tables.classes, id) * at(tables.hashing, back);
  }
  const uint64_t first = at(tables.hashing, longest + column);
  return static_cast<int32_t>(first + hash % (at(tables.hashing, longest + column + 1) - first));
}

// From the sums over a stream x and its key k.
LONGSKIM_ANYWHERE float memory_gate(float weighted_dot, float x_squares, float k_squares,
                                    float width, float eps) {
  const float match = weighted_dot / std::sqrt(x_squares / width + eps) /
                      std::sqrt(k_squares / width + eps) / std::sqrt(width);
  return sigmoid(std::copysign(std::sqrt(std::fmax(std::fabs(match), 1e-6F)), match));
}

}  // namespace longskim::reference
