#include "engine/layer_drafter.h"

#include <algorithm>

namespace longskim {

// The one that gives the most tokens for the time.
int64_t LayerDrafter::best_length(int64_t most, const DraftCost& cost) const {
  int64_t best = 0;
  double best_rate = 1, tokens = 1, all_right = 1;
  for (int64_t length = 1; length <= most; ++length) {
    tokens += all_right *= right_ / tried_;
    const int64_t runs = drafting_.block > 0 ? 1 : length;
    const double rate = tokens / (1 + length * cost.share() + runs * cost.drafting_share());
    if (rate <= best_rate) continue;
    best_rate = rate;
    best = length;
  }
  return best;
}

void LayerDrafter::draft(Sequence& sequence, int64_t most, DraftCost& cost,
                         std::vector<TokenId>& tokens) {
  most = std::min(most, runner_.draft_rows());
  if (most == 0 || sequence.position() + drafting_.block > sequence.capacity()) return;
  int64_t length = best_length(most, cost);
  if (steps_++ % kStepsBetweenTrials == 0) length = length == 0 ? 1 : 0;
  if (length == 0) return;

  const auto run = [&] {
    const Stopwatch watch;
    runner_.draft(sequence, tokens);
    cost.record_drafting(watch.seconds());
  };
  const auto likeliest = [&](int64_t row) {
    const std::span<const float> logits = runner_.logits(row);
    return static_cast<TokenId>(std::ranges::max_element(logits) - logits.begin());
  };
  if (drafting_.block > 0) {
    tokens.resize(drafting_.block, drafting_.placeholder);
    run();
    tokens.resize(1);
  }
  for (int64_t guess = 0; guess < length; ++guess) {
    if (drafting_.block == 0) run();
    tokens.push_back(likeliest(drafting_.block > 0 ? guess : 0));
  }
}

void LayerDrafter::record(int64_t drafted, int64_t accepted) {
  constexpr double kMemory = 0.95;
  right_ = kMemory * right_ + accepted;
  tried_ = kMemory * tried_ + std::min(accepted + 1, drafted);
}

}  // namespace longskim
