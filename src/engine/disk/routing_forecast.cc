#include "engine/disk/routing_forecast.h"

#include <algorithm>

#include "kernels/op_stage.h"

namespace longskim {
namespace {

// The last of these ops that normalises whole rows of that width, with gains.
const ops::Norm& last_norm(std::span<const Op> ops, int64_t width) {
  const auto found = std::find_if(ops.rbegin(), ops.rend(), [&](const Op& op) {
    const auto* norm = std::get_if<ops::Norm>(&op);
    return norm && norm->weight && norm->width == width && norm->x.cols == width;
  });
  LONGSKIM_CHECK(found != ops.rend());
  return std::get<ops::Norm>(*found);
}

}  // namespace

void find_routed_layers(std::span<const Op> ops, std::vector<RoutedLayer>& layers) {
  const size_t first = layers.size();
  for (size_t i = 0, attention = 0; i < ops.size(); ++i) {
    if (is<ops::Attend, ops::DeltaRule>(ops[i])) attention = i;
    // A router is known by its last op, since ops::ScoreExperts also serves as a plain sigmoid.
    if (is<ops::ShareExperts>(ops[i])) {
      if (layers.size() > first) layers.back().has_next = true;
      const auto& project = std::get<ops::Matmul>(ops[i - 3]);
      layers.push_back({last_norm(ops.first(attention), project.x.cols).weight.id,
                        last_norm(ops.first(i), project.x.cols), project,
                        std::get<ops::ScoreExperts>(ops[i - 2]), ops[i - 1]});
    } else if (const auto* product = std::get_if<ops::ExpertMatmul>(&ops[i])) {
      layers.back().banks.push_back(product->weights);
      layers.back().chosen = product->choices.cols;
    }
  }
}

RouterLimits::RouterLimits(std::span<const RoutedLayer> layers) {
  for (const RoutedLayer& layer : layers) {
    experts = std::max(experts, layer.project.weight.rows);
    width = std::max(width, layer.norm.width);
  }
}

RoutingForecast::RoutingForecast(Backend& backend, const RouterLimits& most)
    : backend_(backend),
      part_bytes_(kMostRows * most.experts * 4),
      scratch_(backend.allocate(scratch_bytes(most), "scratch")) {}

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

Tensor RoutingForecast::guess_from_last_router(const RoutedLayer& next) {
  if (router_.x.rows > kMostRows) return {};
  const auto* by_token = std::get_if<ops::Lookup>(&next.choose);
  if (!by_token) return route(router_.x, next);
  if (!token_ids_) return {};
  const Tensor choices = choices_for(token_ids_.rows, next);
  backend_.submit(ops::Lookup{by_token->table, token_ids_, choices});
  return choices;
}

// Attention's norm has other gains than the router's, so its result would not do.
Tensor RoutingForecast::guess_from(const Tensor& residual, const RoutedLayer& layer) {
  if (residual.rows > kMostRows || is<ops::Lookup>(layer.choose)) return {};
  ops::Norm norm = layer.norm;
  norm.x = residual;
  norm.out = Tensor::dense(scratch_->address() + 2 * part_bytes_, Element::kF32, residual.rows,
                           norm.width);
  backend_.submit(norm);
  return route(norm.out, layer);
}

Tensor RoutingForecast::choices_for(int64_t rows, const RoutedLayer& layer) const {
  return Tensor::dense(scratch_->address(), Element::kI32, rows, layer.chosen);
}

Tensor RoutingForecast::route(const Tensor& x, const RoutedLayer& layer) {
  ops::Matmul project = layer.project;
  project.x = x;
  project.out =
      Tensor::dense(scratch_->address() + part_bytes_, Element::kF32, x.rows, project.weight.rows);
  ops::ChooseExperts choose = std::get<ops::ChooseExperts>(layer.choose);
  choose.scores = project.out;
  choose.choices = choices_for(x.rows, layer);
  backend_.submit(project);
  backend_.submit(ops::ScoreExperts{project.out, layer.score.scoring});
  backend_.submit(choose);
  return choose.choices;
}

}  // namespace longskim
