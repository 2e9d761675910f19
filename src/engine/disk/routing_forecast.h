// Guesses which experts the next layer will choose, so that they can be read ahead. The residual
// changes little from one layer to the next, so the next router is run on this router's input.
// A router that goes by token id is foreseen exactly. A wrong guess costs a read, never a bit.
#pragma once

#include "kernels/backend.h"

namespace longskim {

// A layer's routing and routed experts, as its ops describe them.
struct RoutedLayer {
  ops::Matmul project;
  ops::ScoreExperts score;
  Op choose;  // by score, or by looking up the token
  int64_t chosen = 0;
  std::vector<WeightBank> banks;  // in the order of use
  bool has_next = false;          // in the same step
};

// Appends those of one step.
void find_routed_layers(std::span<const Op> ops, std::vector<RoutedLayer>& layers);

class RoutingForecast {
 public:
  static constexpr int64_t kMostRows = 8;

  static int64_t scratch_bytes(int64_t experts) { return 2 * kMostRows * experts * 4; }

  RoutingForecast(Backend& backend, int64_t most_experts);

  // To be shown every op of a step.
  void observe(const Op& op);

  // Of the router that ran last.
  int32_t router_id() const { return router_.weight.id; }

  // The choices, likeliest first in each row. `next`'s router must be on the back end.
  Tensor guess(const RoutedLayer& next);

 private:
  Backend& backend_;
  const int64_t most_experts_;
  const std::unique_ptr<Allocation> scratch_;
  ops::Matmul last_product_, router_;
  Tensor token_ids_;  // if the router that ran last looked them up
};

}  // namespace longskim
