// Engram: a huge table of rows, found by hashing the last few tokens, that adds to the residual.
#pragma once

#include "layers/step.h"

namespace longskim {

struct NgramMemory {
  Weight classes, hashing;  // as in ops::NgramRows
  int32_t padding;
  Weight table;
  Weight projection;  // from a token's rows to a key for each stream, and a value
  Weight stream_gains, key_gains;
  float eps;

  // In place.
  void operator()(Step& step, const History& token_ids, const Tensor& streams) const {
    const Step::Scope scope(step);
    const Tensor rows = step.tensor(streams.rows, projection.cols / table.cols, Element::kI32);
    step.run(ops::NgramRows{step.batch(), token_ids, classes, hashing, padding, rows});
    const Tensor found = step.lookup(table, rows.reshaped(1)).reshaped(projection.cols);
    step.run(
        ops::AddMemory{streams, step.project(projection, found), stream_gains, key_gains, eps});
  }
};

}  // namespace longskim
