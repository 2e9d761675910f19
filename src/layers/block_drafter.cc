#include "layers/block_drafter.h"

namespace longskim {

void BlockDrafter::watch(Step& step, int layer, const ResidualStreams& residual,
                         const Tensor& watched) const {
  const int64_t width = context.rows;
  for (int64_t i = 0; i < std::ssize(watched_layers); ++i) {
    if (watched_layers[i] == layer) residual.sum_into(step, watched.columns(i * width, width));
  }
}

void BlockDrafter::remember(Step& step, const Tensor& watched) const {
  const Step::Scope scope(step);
  const Tensor x = context_norm.in_place(step, step.project(context, watched));
  for (const StreamLayer& stage : stages) stage.attention.remember(step, x);
}

void BlockDrafter::run_stages(Step& step, ResidualStreams& residual,
                              const Tensor& token_ids) const {
  for (const StreamLayer& stage : stages) {
    stage(step, residual, token_ids, StreamLayer::no_search, /*sees_whole_chunk=*/true);
  }
}

Tensor BlockDrafter::linked(Step& step, const Tensor& logits, const Tensor& token_ids) const {
  const Tensor likeliest = step.tensor(1, 1, Element::kI32);
  for (int64_t row = 0; row < logits.rows; ++row) {
    const Step::Scope scope(step);
    if (row > 0) step.run(ops::ChooseExperts{logits.row_range(row - 1, 1), no_bias, likeliest});
    const Tensor link = step.lookup(link_from, row > 0 ? likeliest : token_ids.row_range(0, 1));
    step.run(ops::Add{step.project(link_to, link), logits.row_range(row, 1)});
  }
  return logits;
}

}  // namespace longskim
