#include "layers/delta_attention.h"

#include <cmath>

namespace longskim {
namespace {

// Gives each head the length `length`: x / sqrt(Σx² + 1e-6), written as a root mean square.
Tensor set_length(Step& step, const Tensor& x, int64_t width, float length) {
  const auto count = static_cast<float>(width);
  step.run(ops::Norm{
      .x = x, .out = x, .width = width, .eps = 1e-6F / count, .scale = length / std::sqrt(count)});
  return x;
}

}  // namespace

Tensor ConvolvedProjection::operator()(Step& step, const Tensor& x) const {
  const Tensor out = step.tensor(x.rows, weight.rows);
  const Step::Scope scope(step);
  const History history = step.history(tail, step.project(weight, x));
  step.run(ops::ShortConvolution{step.batch(), history, taps, out});
  step.update(ops::Remember{step.batch(), history});
  return out;
}

Tensor DeltaAttention::operator()(Step& step, const Tensor& x) const {
  const int64_t heads = strength.rows;
  const int64_t width = state.format.width;

  const Tensor fading = decay(step, x);
  step.run(ops::Decay{fading, decay_bias, decay_log_rate, heads, decay_lower_bound});

  const Tensor out = step.tensor(x.rows, heads * width);
  step.update(ops::DeltaRule{
      .batch = step.batch(),
      .q = set_length(step, query(step, x), width, 1 / std::sqrt(static_cast<float>(width))),
      .k = set_length(step, key(step, x), width, 1),
      .v = value(step, x),
      .decay = fading,
      .strength = step.project(strength, x),
      .state = state,
      .out = out});

  output_norm.in_place(step, out);
  step.run(ops::Glu{gate(step, x), out, out, {Activation::Kind::kSigmoid}});
  return step.project(output, out);
}

}  // namespace longskim
