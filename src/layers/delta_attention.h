// Kimi Delta Attention (KDA). Each head keeps a matrix that maps keys to values. A token fades it,
// channel by channel, corrects what it recalls for the token's key, and reads it with the query.
// The state has a fixed size, so depth costs nothing.
#pragma once

#include "layers/norm.h"

namespace longskim {

// A projection, then a short causal convolution of each channel.
struct ConvolvedProjection {
  Weight weight, taps;
  Carry tail;  // the last projected rows

  Tensor operator()(Step& step, const Tensor& x) const;
};

// A projection that may pass through a narrower space.
struct FactoredProjection {
  Weight down;  // optional
  Weight up;

  Tensor operator()(Step& step, const Tensor& x) const {
    return step.project(up, down ? step.project(down, x) : x);
  }
};

struct DeltaAttention {
  ConvolvedProjection query, key, value;
  FactoredProjection decay;
  Weight decay_bias, decay_log_rate;
  float decay_lower_bound;  // see ops::Decay
  Weight strength;
  FactoredProjection gate;
  RmsNorm output_norm;
  Weight output;
  Carry state;

  Tensor operator()(Step& step, const Tensor& x) const;
};

}  // namespace longskim
