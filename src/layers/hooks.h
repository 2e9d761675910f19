// The two things that layers leave to code above them.
#pragma once

#include <array>

#include "kernels/activation.h"
#include "kernels/ops.h"

namespace longskim {

class Step;

struct ExpertWeights {
  WeightBank gate, up, down;
  Activation activation;

  std::array<WeightBank, 3> banks() const { return {gate, up, down}; }
};

// Runs routed experts, wherever they live. Other ops may be submitted between the two calls.
class ExpertRunner {
 public:
  virtual ~ExpertRunner() = default;

  // x is [rows, width] and choices [rows, k].
  virtual void start(Step& step, const ExpertWeights& weights, const Tensor& x,
                     const Tensor& choices) = 0;

  // [rows, k × width]: each chosen expert's output, neither weighted nor summed.
  virtual Tensor finish(Step& step) = 0;
};

enum class Choice { kExperts, kKeys, kPool };

// Sees each top-k once it is queued, and before anything reads it. To override one, queue a write
// to `chosen`, which is int32, in the form that ops::ChooseExperts or ops::Select gives.
class ChoiceWatcher {
 public:
  virtual ~ChoiceWatcher() = default;
  virtual void on_choice(Choice choice, int layer, const Tensor& chosen) = 0;

  // Before the search whose result on_choice() will see as kKeys. It may ask for the scores.
  virtual void on_search(ops::Select& /*search*/) {}

  // After a layer has attended over a selection, which may be an earlier layer's.
  virtual void on_sparse_attention(Step& /*step*/, int /*layer*/, const ops::Attend& /*op*/) {}
};

}  // namespace longskim
