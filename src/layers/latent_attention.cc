#include "layers/latent_attention.h"

namespace longskim {
namespace {

// Cuts each row of values into a run for each gate, and multiplies the run by the gate's sigmoid.
Tensor gated(Step& step, const Tensor& values, const Tensor& gates) {
  const int64_t run = values.cols / gates.cols;
  if (run == 1) {
    step.run(ops::Glu{gates, values, values, {Activation::Kind::kSigmoid}});
    return values;
  }
  // A router's sigmoid, and then each run as a mix with a single source.
  const Tensor out = step.tensor(values.rows, values.cols);
  step.run(ops::ScoreExperts{gates, ops::Scoring::kSigmoid});
  step.run(ops::Mix{values.reshaped(run), gates.reshaped(1), out.reshaped(run), run});
  return out;
}

}  // namespace

void TokenIndexer::file(Step& step, const Tensor& x) const {
  const Tensor keys = step.project(key, x);
  step.run(ops::Norm{.x = keys,
                     .out = keys,
                     .width = keys.cols,
                     .eps = eps,
                     .weight = norm_weight,
                     .bias = norm_bias,
                     .center = true});
  if (rotary) Rotation(step, *rotary).apply(step, keys, keys.cols);
  indexer.file(step, keys);
}

void TokenIndexer::select(Step& step, const Tensor& x, const Tensor& query_latent,
                          const Tensor& selection) const {
  const Step::Scope scope(step);
  std::optional<Rotation> rotation;
  if (rotary) rotation.emplace(step, *rotary);
  step.select(indexer.layer,
              indexer.search(step, x, query_latent, rotation ? &*rotation : nullptr, selection));
}

void LatentAttention::file(Step& step, const Tensor& x) const {
  const Tensor new_rows = step.project(latent, x);
  latent_norm.in_place(step, new_rows.columns(0, expand.cols));
  if (rotary) Rotation(step, *rotary).apply(step, new_rows, new_rows.cols);
  step.run(ops::Append{step.batch(), new_rows, rows});
  if (sparse) sparse->file(step, x);
}

Tensor LatentAttention::operator()(Step& step, const Tensor& x, Tensor selection) const {
  const int64_t latent_width = expand.cols;
  const int64_t row_width = rows.format.width;
  const int64_t shared_width = row_width - latent_width;
  const int64_t rows_per_head = expand.rows / heads;

  file(step, x);
  const Tensor query_latent = query_down ? query_norm(step, step.project(query_down, x)) : x;
  const Tensor queries = step.project(query, query_latent);
  if (rotary) Rotation(step, *rotary).apply(step, queries, own_width + shared_width);

  const Tensor absorbed = step.tensor(x.rows, heads * row_width);
  step.run(ops::MatmulTransposed{expand, queries, absorbed, heads, rows_per_head, own_width});
  step.run(ops::Copy{queries.reshaped(own_width + shared_width).columns(own_width, shared_width),
                     absorbed.reshaped(row_width).columns(latent_width, shared_width)});

  if (sparse) {
    if (!selection) selection = step.tensor(x.rows, sparse->indexer.top_k, Element::kI32);
    sparse->select(step, x, query_latent, selection);
  }

  const Tensor mixed = step.tensor(x.rows, heads * latent_width);
  step.attend({.batch = step.batch(),
               .queries = absorbed,
               .out = mixed,
               .heads = heads,
               .scale = scale,
               .keys = rows,
               .values = rows,
               .selection = selection});

  const Tensor values = step.tensor(x.rows, output.cols);
  step.run(ops::Matmul{.weight = expand,
                       .x = mixed,
                       .out = values,
                       .groups = heads,
                       .group_rows = rows_per_head,
                       .first_row = own_width});
  return step.project(output, gate ? gated(step, values, step.project(gate, x)) : values);
}

}  // namespace longskim
