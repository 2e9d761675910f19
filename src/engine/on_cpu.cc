#include <algorithm>

#include "base/units.h"
#include "engine/installation.h"

namespace longskim {
namespace {

class OnCpu final : public Installation {
 public:
  explicit OnCpu(const InstallOrder& order)
      : Installation(order.model.state()),
        backend_(make_backend(order.options.kernels, order.options.precision,
                              static_cast<int>(*order.options.threads), order.budget)) {
    step = order.options.step;
    context = plan_context(order);
    context_bound = "--memory " + format_bytes(order.budget.limit());
    description = backend_->description();
    mapped_weights = order.budget.claim(order.weights.mapped_bytes(), "weights");
    order.weights.place(*backend_);
  }

  Backend& backend() override { return *backend_; }

 private:
  int64_t plan_context(const InstallOrder& order) const {
    const StateLayout& state = order.model.state();
    const int64_t limit = order.budget.limit();
    const int64_t weights = order.weights.mapped_bytes() + order.weights.copied_bytes();
    // What the budget has given out already is the caller's scratch.
    const int64_t scratch =
        plan_scratch(order.model, *backend_, step).total() + order.budget.used();
    const int64_t for_each = (limit - weights - scratch) / order.options.sequences;
    const int64_t pages =
        (for_each - state.carry_bytes()) / (state.sequence_bytes(1) - state.carry_bytes());
    const int64_t most = std::clamp<int64_t>(pages, 0, Model::kMaxContext) * state.page_tokens();
    const int64_t wanted =
        order.options.context.value_or(std::clamp<int64_t>(most, 1, order.model.context_limit()));
    if (wanted <= most) return wanted;

    const int64_t sequences = order.options.sequences * state.sequence_bytes(wanted);
    const int64_t total = weights + scratch + sequences;
    throw BadInput(
        "needs {} of memory ({} of weights, {} of scratch, {} of state), but the budget is {}: {} "
        "short. {}",
        format_bytes(total), format_bytes(weights), format_bytes(scratch), format_bytes(sequences),
        format_bytes(limit), format_bytes(total - limit),
        most > 0
            ? fmt::format("Raise --memory, or use --context {} or less.", most)
            : "Lower --chunk, or raise --memory: weights beyond RAM are then paged from disk.");
  }

  const std::unique_ptr<Backend> backend_;
};

}  // namespace

std::unique_ptr<Installation> install_on_cpu(const InstallOrder& order) {
  return std::make_unique<OnCpu>(order);
}

}  // namespace longskim
