#include "layers/indexer.h"

namespace longskim {

void Indexer::file(Step& step, const Tensor& new_keys) const {
  if (spreads) step.run(ops::Hadamard{new_keys, keys.format.width});
  step.run(ops::Append{step.batch(), new_keys, keys});
}

ops::Select Indexer::search(Step& step, const Tensor& x, const Tensor& query_latent,
                            const Rotation* rotation, const Tensor& selection) const {
  const Tensor queries = step.project(query, query_latent);
  if (rotation) rotation->apply(step, queries, keys.format.width);
  if (spreads) step.run(ops::Hadamard{queries, keys.format.width});
  return {step.batch(), queries, step.project(head_weights, x), keys, selection};
}

}  // namespace longskim
