#include "layers/feed_forward.h"

namespace longskim {
namespace {

struct Routing {
  Tensor choices, shares;  // [rows, experts_per_token]
};

Routing route(Step& step, const Router& router, int layer, const Tensor& x,
              const Tensor& token_ids) {
  const Tensor scores = step.project(router.weight, x, Rounding::kNever);
  step.run(ops::ScoreExperts{scores, router.scoring});
  const Tensor choices = step.tensor(x.rows, router.experts_per_token, Element::kI32);
  if (router.experts_of_token) {
    step.run(ops::Lookup{router.experts_of_token, token_ids, choices});
  } else {
    step.run(ops::ChooseExperts{scores, router.bias, choices, router.groups, router.open_groups});
  }
  step.announce(Choice::kExperts, layer, choices);
  const Tensor shares = step.tensor(x.rows, router.experts_per_token);
  step.run(ops::ShareExperts{scores, choices, shares, router.scale, router.normalize});
  return {choices, shares};
}

}  // namespace

Tensor FeedForward::operator()(Step& step, const Tensor& x) const {
  const Tensor out = step.tensor(x.rows, down.rows);
  const Step::Scope scope(step);
  const Tensor hidden = step.project(gate, x);
  step.run(ops::Glu{hidden, step.project(up, x), hidden, activation});
  step.run(ops::Matmul{down, hidden, out});
  return out;
}

Tensor MixtureOfExperts::operator()(Step& step, const Tensor& x, const Tensor& token_ids) const {
  const Routing routing = route(step, router, layer, x, token_ids);
  const Tensor input = to_latent ? step.project(to_latent, x) : x;
  step.experts().start(step, routed, input, routing.choices);
  const Tensor shared_out = shared.gate ? shared(step, x) : Tensor{};

  Tensor out = step.tensor(x.rows, input.cols);
  step.run(ops::Mix{step.experts().finish(step), routing.shares, out, input.cols});
  if (latent_norm) latent_norm.in_place(step, out);
  if (from_latent) out = step.project(from_latent, out);
  if (shared_out) step.run(ops::Add{shared_out, out});
  return out;
}

}  // namespace longskim
