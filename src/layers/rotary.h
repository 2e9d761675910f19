// Rotary position encoding.
#pragma once

#include "layers/step.h"

namespace longskim {

struct Rotary {
  Weight frequencies;  // radians a position, for each pair
  ops::Pairing pairing = ops::Pairing::kAdjacent;
  bool leading = false;  // whether it turns the first values of each head, not the last
};

// A rotary encoding at the positions of one step, each moved by `shift`.
class Rotation {
 public:
  Rotation(Step& step, const Rotary& rotary, int64_t shift = 0)
      : angles_(step.tensor(step.batch().chunk_of_row.rows, 2 * rotary.frequencies.cols)),
        rotary_(rotary) {
    step.run(ops::Angles{step.batch(), rotary.frequencies, angles_, shift});
  }

  // Both work in place.
  void apply(Step& step, const Tensor& x, int64_t head_width) const {
    step.run(
        ops::Rotate{x, angles_, head_width, rotary_.pairing, /*inverse=*/false, rotary_.leading});
  }
  void undo(Step& step, const Tensor& x, int64_t head_width) const {
    step.run(
        ops::Rotate{x, angles_, head_width, rotary_.pairing, /*inverse=*/true, rotary_.leading});
  }

 private:
  Tensor angles_;
  Rotary rotary_;
};

}  // namespace longskim
