#include "layers/compressor.h"

namespace longskim {

Tensor Compressor::operator()(Step& step, const Tensor& x) const {
  if (!gate) return norm.in_place(step, step.project(value, x, Rounding::kNever));
  const Tensor pooled = step.tensor(x.rows, norm.weight.cols);
  const Step::Scope scope(step);
  const Tensor slots = step.tensor(x.rows, 2 * value.rows);
  const auto project = [&](const Weight& weight, int64_t first) {
    step.run(ops::Matmul{
        .weight = weight, .x = x, .out = slots.columns(first, weight.rows), .keep_float32 = true});
  };
  project(value, 0);
  project(gate, value.rows);

  const History history = step.history(unfinished, slots);
  step.run(ops::Pool{step.batch(), history, position_bias, ratio, pooled});
  step.update(ops::Remember{step.batch(), history});

  return norm.in_place(step, pooled);
}

Tensor Compressor::rotated(Step& step, const Tensor& rows, const Rotary& rotary) const {
  Rotation(step, rotary, 1 - ratio).apply(step, rows, rows.cols);
  return rows;
}

}  // namespace longskim
