// The search that makes attention sparse. Every visible row keeps a small key, every key is scored,
// and attention reads the best rows only.
#pragma once

#include "layers/rotary.h"

namespace longskim {

struct Indexer {
  int layer;
  Weight query;         // from the attention's query latent
  Weight head_weights;  // from the layer's input
  Log keys;
  int64_t top_k;
  // Whether a Hadamard transform spreads outliers before the rounding. Done to keys and queries
  // alike, it keeps their dot products.
  bool spreads = false;

  // This step's keys, [rows, width].
  void file(Step& step, const Tensor& new_keys) const;

  // The op that would write a selection, [rows, top_k]. `rotation` is optional, and turns the
  // queries. The papers scale scores by a positive constant, which selects nothing else.
  ops::Select search(Step& step, const Tensor& x, const Tensor& query_latent,
                     const Rotation* rotation, const Tensor& selection) const;
};

}  // namespace longskim
