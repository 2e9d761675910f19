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

  // Files this step's keys, [rows, width], and writes a selection, [rows, top_k].
  // `rotation` is optional, and turns the queries. The papers scale scores by a positive constant,
  // which selects nothing else.
  void select(Step& step, const Tensor& x, const Tensor& query_latent, const Tensor& new_keys,
              const Rotation* rotation, const Tensor& selection) const;
};

}  // namespace longskim
