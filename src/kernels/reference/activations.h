// The functions that ops apply to each value, in every back end.
#pragma once

#include "kernels/ops.h"
#include "kernels/reference/scalars.h"

namespace longskim::reference {

LONGSKIM_ANYWHERE float activate(const Activation& activation, float gate, float value) {
  const float gate_limit = activation.gate_limit;
  const float value_limit = activation.value_limit;
  switch (activation.kind) {
    case Activation::Kind::kSigmoid:
      return sigmoid(gate) * value;
    case Activation::Kind::kSilu:
      gate = std::min(gate, gate_limit);
      return gate * sigmoid(gate) * std::clamp(value, -value_limit, value_limit);
    case Activation::Kind::kSitu:
      return gate_limit * std::tanh(gate / gate_limit) * sigmoid(gate) * value_limit *
             std::tanh(value / value_limit);
  }
  return NAN;
}

LONGSKIM_ANYWHERE float expert_score(ops::Scoring scoring, float x) {
  return scoring == ops::Scoring::kSigmoid ? sigmoid(x) : std::sqrt(softplus(x));
}

LONGSKIM_ANYWHERE float decay(float z, float rate, float lower_bound) {
  return std::exp(lower_bound != 0 ? lower_bound * sigmoid(rate * z) : -rate * softplus(z));
}

}  // namespace longskim::reference
