// Drafts by a model's own draft layers, as many tokens as have been paying.
#pragma once

#include "engine/drafts.h"
#include "engine/runner.h"

namespace longskim {

class LayerDrafter {
 public:
  // Both must outlive it.
  LayerDrafter(const Model& model, Runner& runner) : drafting_(model.drafting()), runner_(runner) {}

  // `tokens` holds the one that the sequence is to be fed next. Appends up to `most` guesses.
  void draft(Sequence& sequence, int64_t most, DraftCost& cost, std::vector<TokenId>& tokens);

  void record(int64_t drafted, int64_t accepted);

 private:
  // While drafts do not pay, one is tried so often. While they do, a plain step is, to time it.
  static constexpr int64_t kStepsBetweenTrials = 64;

  int64_t best_length(int64_t most, const DraftCost& cost) const;

  const Drafting& drafting_;
  Runner& runner_;
  double right_ = 2, tried_ = 3;  // guesses that followed right ones, lately
  int64_t steps_ = 0;
};

}  // namespace longskim
