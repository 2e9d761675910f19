#pragma once

#include "layers/step.h"

namespace longskim {

// Normalises each run of weight.cols values: a whole row, or each head of it.
struct RmsNorm {
  Weight weight;
  float eps = 0;

  explicit operator bool() const { return static_cast<bool>(weight); }

  Tensor into(Step& step, const Tensor& x, const Tensor& out) const {
    step.run(ops::Norm{x, out, weight.cols, eps, weight});
    return out;
  }

  Tensor operator()(Step& step, const Tensor& x) const {
    return into(step, x, step.tensor(x.rows, x.cols));
  }

  Tensor in_place(Step& step, const Tensor& x) const { return into(step, x, x); }
};

}  // namespace longskim
