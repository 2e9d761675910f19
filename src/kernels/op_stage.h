// The stage that each op's time goes to.
#pragma once

#include "base/stage_timer.h"
#include "kernels/ops.h"

namespace longskim {

template <class... Kinds>
bool is(const Op& op) {
  return (std::holds_alternative<Kinds>(op) || ...);
}

inline Stage stage_of(const Op& op) {
  using namespace ops;
  if (is<Matmul, MatmulTransposed>(op)) return Stage::kProject;
  if (is<ExpertMatmul, ScoreExperts, ChooseExperts, ShareExperts>(op)) return Stage::kExperts;
  if (is<ShortConvolution, Decay, DeltaRule>(op)) return Stage::kRecur;
  if (is<Pool>(op)) return Stage::kCompress;
  if (is<Select, Hadamard>(op)) return Stage::kIndex;
  return is<Attend>(op) ? Stage::kAttend : Stage::kOther;
}

}  // namespace longskim
