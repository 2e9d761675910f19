// Attention over a window of recent tokens and a compressed history. One row serves every head, as
// both key and value.
#pragma once

#include "layers/norm.h"
#include "layers/rotary.h"

namespace longskim {

// A token's queries, and what an indexer needs of them.
struct Queries {
  Tensor latent, heads;
  Rotation rotation;
};

struct CompressedAttention {
  int64_t heads;
  Rotary rotary;
  Weight query_down;
  RmsNorm query_norm;
  Weight query;
  bool normalizes_heads;
  Weight row;
  RmsNorm row_norm;
  Weight sinks;
  int64_t output_groups;
  Weight output_down;  // one matrix for each group of heads
  Weight output;
  Carry window;
  Log entries;  // optional: the compressed history, which this layer or an earlier one has filed

  Queries ask(Step& step, const Tensor& x) const;

  // Without a selection, every entry is read.
  Tensor answer(Step& step, const Tensor& x, const Queries& queries, const Tensor& selection = {},
                bool sees_whole_chunk = false) const;

  // Just moves the window on, for a draft layer.
  void remember(Step& step, const Tensor& x) const;

  History recent_rows(Step& step, const Tensor& x, const Rotation& rotation) const;
};

}  // namespace longskim
