#include "layers/indexer.h"

namespace longskim {

void Indexer::select(Step& step, const Tensor& x, const Tensor& query_latent,
                     const Tensor& new_keys, const Rotation* rotation,
                     const Tensor& selection) const {
  const int64_t width = keys.format.width;
  const Step::Scope scope(step);
  const Tensor queries = step.project(query, query_latent);
  if (rotation) rotation->apply(step, queries, width);
  if (keys.format.encoding == RowEncoding::kFp4) {
    // Spreads outliers before the coarse rounding. Done to both sides, it keeps dot products.
    step.run(ops::Hadamard{queries, width});
    step.run(ops::Hadamard{new_keys, width});
  }
  step.run(ops::Append{step.batch(), new_keys, keys});
  step.run(ops::Select{step.batch(), queries, step.project(head_weights, x), keys, selection});
  step.announce(Choice::kKeys, layer, selection);
}

}  // namespace longskim
