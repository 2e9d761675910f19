// Multi-head latent attention (MLA), always in its absorbed form: each head's key matrix is folded
// into its query and its value matrix into its output, so all heads read one short row a token.
#pragma once

#include <optional>

#include "layers/indexer.h"
#include "layers/norm.h"

namespace longskim {

// An indexer with a key for every token.
struct TokenIndexer {
  Indexer indexer;
  Weight key, norm_weight, norm_bias;
  float eps;
  std::optional<Rotary> rotary;

  void file(Step& step, const Tensor& x) const;
  void select(Step& step, const Tensor& x, const Tensor& query_latent,
              const Tensor& selection) const;
};

struct LatentAttention {
  int64_t heads;
  int64_t own_width;             // of a head's key, the part that comes from the latent
  float scale;                   // of the scores
  std::optional<Rotary> rotary;  // of the shared part
  Weight query_down;             // optional, with query_norm
  RmsNorm query_norm;
  Weight query;   // [heads × (own_width + shared width), ...]
  Weight latent;  // gives a row of the log: the latent, then the key part that all heads share
  RmsNorm latent_norm;
  Weight expand;  // for each head, own_width rows that make keys, then the rows that make values
  Weight gate;    // optional: a row for each value of the heads, or for each head
  Weight output;
  Log rows;
  std::optional<TokenIndexer> sparse;

  // What later tokens need of these. A draft layer does no more for most tokens.
  void file(Step& step, const Tensor& x) const;

  // Layers that share a `selection` pass it in. One with an indexer writes it, and any reads it.
  Tensor operator()(Step& step, const Tensor& x, Tensor selection = {}) const;
};

}  // namespace longskim
