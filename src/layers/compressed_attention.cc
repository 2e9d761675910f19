#include "layers/compressed_attention.h"

#include <cmath>

namespace longskim {

Queries CompressedAttention::ask(Step& step, const Tensor& x) const {
  const Rotation rotation(step, rotary);
  const Tensor latent = query_norm.in_place(step, step.project(query_down, x));
  const Tensor all = step.project(query, latent);
  if (normalizes_heads) step.run(ops::Norm{all, all, row.rows, query_norm.eps});
  rotation.apply(step, all, row.rows);
  return {latent, all, rotation};
}

History CompressedAttention::recent_rows(Step& step, const Tensor& x,
                                         const Rotation& rotation) const {
  const Tensor new_rows = row_norm.in_place(step, step.project(row, x));
  rotation.apply(step, new_rows, row.rows);
  return step.history(window, new_rows);
}

void CompressedAttention::remember(Step& step, const Tensor& x) const {
  step.update(ops::Remember{step.batch(), recent_rows(step, x, Rotation(step, rotary))});
}

Tensor CompressedAttention::answer(Step& step, const Tensor& x, const Queries& queries,
                                   const Tensor& selection, bool sees_whole_chunk) const {
  const int64_t width = row.rows;
  const History recent = recent_rows(step, x, queries.rotation);
  const Tensor mixed = step.tensor(x.rows, queries.heads.cols);
  step.attend({.batch = step.batch(),
               .queries = queries.heads,
               .out = mixed,
               .heads = heads,
               .scale = 1 / std::sqrt(static_cast<float>(width)),
               .keys = entries,
               .values = entries,
               .selection = selection,
               .window = recent,
               .sinks = sinks,
               .sees_whole_chunk = sees_whole_chunk});
  step.update(ops::Remember{step.batch(), recent});
  // Values carry their keys' rotation. Undoing the query's leaves relative positions only.
  queries.rotation.undo(step, mixed, width);

  const Tensor narrowed = step.tensor(x.rows, output_down.rows);
  step.run(ops::Matmul{.weight = output_down,
                       .x = mixed,
                       .out = narrowed,
                       .groups = output_groups,
                       .group_rows = output_down.rows / output_groups});
  return step.project(output, narrowed);
}

}  // namespace longskim
