// DSpark: a few small layers that guess a block of tokens at once. Their windows are filled from
// the main model's residual, so they run only when a draft is wanted.
#pragma once

#include "layers/stream_layer.h"

namespace longskim {

struct BlockDrafter {
  std::vector<int64_t> watched_layers;
  Weight context;  // from the sums of those layers' streams, side by side
  RmsNorm context_norm;
  std::vector<StreamLayer> stages;
  RmsNorm final_norm;
  Weight link_from, link_to;  // a low-rank table of how each token favours the next
  Weight no_bias;

  // Copies the residual's sum into `watched` if the layer is one of those.
  void watch(Step& step, int layer, const ResidualStreams& residual, const Tensor& watched) const;
  void remember(Step& step, const Tensor& watched) const;

  // `token_ids` is the known token and then placeholders.
  void run_stages(Step& step, ResidualStreams& residual, const Tensor& token_ids) const;

  // In place, row by row: each row of logits hears of the likeliest token of the row before.
  Tensor linked(Step& step, const Tensor& logits, const Tensor& token_ids) const;
};

}  // namespace longskim
