#include "layers/compressed_attention.h"

#include <cmath>

namespace longskim {

Tensor CompressedAttention::operator()(Step& step, const Tensor& x) const {
  const int64_t width = row.rows;
  const Rotation rotation(step, rotary);

  const Tensor query_latent = query_norm.in_place(step, step.project(query_down, x));
  const Tensor queries = step.project(query, query_latent);
  step.run(ops::Norm{queries, queries, width, query_norm.eps});
  rotation.apply(step, queries, width);

  const Tensor new_rows = row_norm.in_place(step, step.project(row, x));
  rotation.apply(step, new_rows, width);
  const History recent = step.history(window, new_rows);

  if (compressor) step.run(ops::Append{step.batch(), (*compressor)(step, x, rotary), entries});
  Tensor selection;
  if (sparse) {
    const Tensor keys = sparse->compressor(step, x, rotary);
    selection = step.tensor(x.rows, sparse->indexer.top_k, Element::kI32);
    sparse->indexer.select(step, x, query_latent, keys, &rotation, selection);
  }

  const Tensor mixed = step.tensor(x.rows, queries.cols);
  step.run(ops::Attend{.batch = step.batch(),
                       .queries = queries,
                       .out = mixed,
                       .heads = heads,
                       .scale = 1 / std::sqrt(static_cast<float>(width)),
                       .keys = entries,
                       .values = entries,
                       .selection = selection,
                       .window = recent,
                       .sinks = sinks});
  step.update(ops::Remember{step.batch(), recent});
  // Values carry their keys' rotation. Undoing the query's leaves relative positions only.
  rotation.undo(step, mixed, width);

  const Tensor narrowed = step.tensor(x.rows, output_down.rows);
  step.run(ops::Matmul{.weight = output_down,
                       .x = mixed,
                       .out = narrowed,
                       .groups = output_groups,
                       .group_rows = output_down.rows / output_groups});
  return step.project(output, narrowed);
}

}  // namespace longskim
