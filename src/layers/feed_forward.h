// Gated feed-forward layers, dense and with experts.
#pragma once

#include "layers/norm.h"

namespace longskim {

struct FeedForward {
  Weight gate, up, down;
  Activation activation;

  Tensor operator()(Step& step, const Tensor& x) const;
};

struct Router {
  Weight weight;
  // One of these two chooses: a bias on the scores, or a fixed row of experts for each token id.
  Weight bias, experts_of_token;
  ops::Scoring scoring;
  int64_t experts_per_token;
  float scale;
  bool normalize;
  int64_t groups = 1;  // as in ops::ChooseExperts
  int64_t open_groups = 1;
};

struct MixtureOfExperts {
  int layer;
  Router router;
  ExpertWeights routed;
  FeedForward shared;  // optional
  // Optional: the routed experts work in a narrower space, and their sum is normalised there.
  Weight to_latent;
  RmsNorm latent_norm;
  Weight from_latent;

  Tensor operator()(Step& step, const Tensor& x, const Tensor& token_ids) const;
};

}  // namespace longskim
