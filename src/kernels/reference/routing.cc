#include "kernels/reference/activations.h"
#include "kernels/reference/reference.h"

namespace longskim::reference {

using host::row_of;

namespace {

// A bit for each group of experts that may be chosen from.
uint32_t open_groups(const ops::ChooseExperts& op, const float* scores, const float* bias) {
  if (op.groups == 1) return 1;
  const int64_t size = op.scores.cols / op.groups;
  uint64_t keys[ops::ChooseExperts::kMaxGroups];
  for (int64_t group = 0; group < op.groups; ++group) {
    keys[group] =
        rank_key(sum_of_two_largest(scores + group * size, bias + group * size, size), group);
  }
  std::sort(keys, keys + op.groups, std::greater<>());
  uint32_t open = 0;
  for (int64_t i = 0; i < op.open_groups; ++i) open |= 1U << index_of(keys[i]);
  return open;
}

}  // namespace

void run(const ops::ScoreExperts& op, const Context& /*context*/, int64_t row) {
  for (float& x : std::span(row_of(op.x, row), op.x.cols)) x = expert_score(op.scoring, x);
}

void run(const ops::ChooseExperts& op, const Context& context, int64_t row) {
  const float* scores = row_of(op.scores, row);
  const float* bias = context.vector(op.bias);
  const uint32_t open = open_groups(op, scores, bias);
  const int64_t group_size = op.scores.cols / op.groups;
  uint64_t previous = UINT64_MAX;
  for (int32_t& choice : std::span(row_of<int32_t>(op.choices, row), op.choices.cols)) {
    uint64_t best = 0;
    for (int64_t group = 0; group < op.groups; ++group) {
      if (!((open >> group) & 1)) continue;
      for (int64_t expert = group * group_size; expert < (group + 1) * group_size; ++expert) {
        const uint64_t key = rank_key(scores[expert] + bias[expert], expert);
        if (key < previous) best = std::max(best, key);
      }
    }
    choice = index_of(best);
    previous = best;
  }
}

void run(const ops::ShareExperts& op, const Context& /*context*/, int64_t row) {
  const std::span choices(row_of<int32_t>(op.choices, row), op.choices.cols);
  std::ranges::sort(choices);
  const float* scores = row_of(op.scores, row);
  float total = 1e-20F;
  for (const int32_t expert : choices) total += scores[expert];
  float* share = row_of(op.shares, row);
  for (const int32_t expert : choices) {
    *share++ = op.scale * (op.normalize ? scores[expert] / total : scores[expert]);
  }
}

}  // namespace longskim::reference
