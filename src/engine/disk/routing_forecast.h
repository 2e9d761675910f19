// Guesses which experts a layer will choose, so that they can be read ahead. The residual changes
// little from one sublayer to the next, so the layer's router is run on an earlier one: when the
// layer before has chosen, and again as its own attention begins. A router that goes by token id is
// foreseen exactly. A wrong guess costs a read, never a bit.
#pragma once

#include "kernels/backend.h"

namespace longskim {

// A layer's routing and routed experts, as its ops describe them.
struct RoutedLayer {
  int32_t attention_norm_id;  // the gains of the norm with which the layer begins
  ops::Norm norm;             // makes the router's input
  ops::Matmul project;
  ops::ScoreExperts score;
  Op choose;  // by score, or by looking up the token
  int64_t chosen = 0;
  std::vector<WeightBank> banks;  // in the order of use
  bool has_next = false;          // in the same step
};

// Appends those of one step.
void find_routed_layers(std::span<const Op> ops, std::vector<RoutedLayer>& layers);

// The largest of any layer's.
struct RouterLimits {
  explicit RouterLimits(std::span<const RoutedLayer> layers);

  int64_t experts = 0;
  int64_t width = 0;  // of its input
};

class RoutingForecast {
 public:
  static constexpr int64_t kMostRows = 8;

  static int64_t scratch_bytes(const RouterLimits& most) {
    return kMostRows * (2 * most.experts + most.width) * 4;
  }

  RoutingForecast(Backend& backend, const RouterLimits& most);

  // To be shown every op of a step.
  void observe(const Op& op);

  // Of the router that ran last.
  int32_t router_id() const { return router_.weight.id; }

  // Both give the choices, likeliest first in each row, or nothing. The layer's router must be on
  // the back end.
  Tensor guess_from_last_router(const RoutedLayer& next);
  Tensor guess_from(const Tensor& residual, const RoutedLayer& layer);

 private:
  Tensor choices_for(int64_t rows, const RoutedLayer& layer) const;
  Tensor route(const Tensor& x, const RoutedLayer& layer);

  Backend& backend_;
  const int64_t part_bytes_;  // of the choices, and of the scores after them
  const std::unique_ptr<Allocation> scratch_;
  ops::Matmul last_product_, router_;
  Tensor token_ids_;  // if the router that ran last looked them up
};

}  // namespace longskim
