#include "engine/disk/routing_forecast.h"

namespace longskim {

void find_routed_layers(std::span<const Op> ops, std::vector<RoutedLayer>& layers) {
  const size_t first = layers.size();
  for (size_t i = 0; i < ops.size(); ++i) {
    // A router is known by its last op, since ops::ScoreExperts also serves as a plain sigmoid.
    if (std::holds_alternative<ops::ShareExperts>(ops[i])) {
      if (layers.size() > first) layers.back().has_next = true;
      layers.push_back(
          {std::get<ops::Matmul>(ops[i - 3]), std::get<ops::ScoreExperts>(ops[i - 2]), ops[i - 1]});
    } else if (const auto* product = std::get_if<ops::ExpertMatmul>(&ops[i])) {
      layers.back().banks.push_back(product->weights);
      layers.back().chosen = product->choices.cols;
    }
  }
}

RoutingForecast::RoutingForecast(Backend& backend, int64_t most_experts)
    : backend_(backend),
      most_experts_(most_experts),
      scratch_(backend.allocate(scratch_bytes(most_experts), "scratch")) {}

void RoutingForecast::observe(const Op& op) {
  if (const auto* product = std::get_if<ops::Matmul>(&op)) {
    last_product_ = *product;
  } else if (std::holds_alternative<ops::ScoreExperts>(op)) {
    router_ = last_product_;
    token_ids_ = {};
  } else if (const auto* lookup = std::get_if<ops::Lookup>(&op);
             lookup && lookup->out.element == Element::kI32) {
    token_ids_ = lookup->ids;
  }
}

Tensor RoutingForecast::guess(const RoutedLayer& next) {
  const int64_t rows = router_.x.rows;
  if (rows > kMostRows) return {};
  const Tensor choices = Tensor::dense(scratch_->address(), Element::kI32, rows, next.chosen);
  if (const auto* by_token = std::get_if<ops::Lookup>(&next.choose)) {
    if (!token_ids_) return {};
    backend_.submit(ops::Lookup{by_token->table, token_ids_, choices});
    return choices;
  }
  ops::Matmul project = next.project;
  project.x = router_.x;
  project.out = Tensor::dense(scratch_->address() + scratch_bytes(most_experts_) / 2, Element::kF32,
                              rows, project.weight.rows);
  ops::ChooseExperts choose = std::get<ops::ChooseExperts>(next.choose);
  choose.scores = project.out;
  choose.choices = choices;
  backend_.submit(project);
  backend_.submit(ops::ScoreExperts{project.out, next.score.scoring});
  backend_.submit(choose);
  return choices;
}

}  // namespace longskim
