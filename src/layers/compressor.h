// Pools each group of `ratio` tokens into one row.
#pragma once

#include "layers/norm.h"
#include "layers/rotary.h"

namespace longskim {

struct Compressor {
  int64_t ratio;
  Weight value, gate, position_bias;  // at a ratio of 1, just the first
  RmsNorm norm;
  Carry unfinished;  // [values | gates] of the tokens that later rows still need

  // [rows, width]. Only the row of a group's last token means anything, and only it is filed in a
  // log.
  Tensor operator()(Step& step, const Tensor& x) const;

  // Turns such rows, or keys made from them, to their groups' first positions. In place.
  Tensor rotated(Step& step, const Tensor& rows, const Rotary& rotary) const;
};

}  // namespace longskim
