// Runs routed experts on the same back end as the rest of the model.
#pragma once

#include "layers/step.h"

namespace longskim {

// Writes a row of `out` for each choice. Each of the three products goes to multiply(op).
template <class Multiply>
void run_experts(Step& step, const ExpertWeights& weights, const Tensor& x, const Tensor& choices,
                 const Tensor& out, const Multiply& multiply) {
  const Step::Scope scope(step);
  const Tensor gate = step.tensor(out.rows, weights.gate.first.rows);
  const Tensor up = step.tensor(out.rows, weights.up.first.rows);
  multiply(ops::ExpertMatmul{weights.gate, choices, x, gate});
  multiply(ops::ExpertMatmul{weights.up, choices, x, up});
  step.run(ops::Glu{gate, up, gate, weights.activation});
  multiply(ops::ExpertMatmul{weights.down, choices, gate, out});
}

inline void run_experts(Step& step, const ExpertWeights& weights, const Tensor& x,
                        const Tensor& choices, const Tensor& out) {
  run_experts(step, weights, x, choices, out, [&](const Op& op) { step.run(op); });
}

class LocalExperts final : public ExpertRunner {
 public:
  void start(Step& step, const ExpertWeights& weights, const Tensor& x,
             const Tensor& choices) override {
    out_ = step.tensor(x.rows, choices.cols * x.cols);
    run_experts(step, weights, x, choices, out_.reshaped(x.cols));
  }

  Tensor finish(Step& /*step*/) override { return out_; }

 private:
  Tensor out_;
};

}  // namespace longskim
