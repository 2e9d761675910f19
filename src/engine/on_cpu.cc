#include "base/thread_seats.h"
#include "base/units.h"
#include "engine/cpu_plan.h"
#include "engine/disk/streamed_weights.h"
#include "engine/installation.h"
#include "engine/local_experts.h"

namespace longskim {
namespace {

// Leaves a few tokens' routed experts until after the shared one, which the disk can then overlap.
// That needs a little more scratch for each row than was planned, so large steps do not wait.
class LateExperts final : public ExpertRunner {
 public:
  explicit LateExperts(const StepLimits& limits) : most_late_rows_(limits.rows / 4) {}

  void start(Step& step, const ExpertWeights& weights, const Tensor& x,
             const Tensor& choices) override {
    weights_ = weights;
    x_ = x;
    choices_ = choices;
    if (x.rows > most_late_rows_) local_.start(step, weights, x, choices);
  }

  Tensor finish(Step& step) override {
    if (x_.rows <= most_late_rows_) local_.start(step, weights_, x_, choices_);
    return local_.finish(step);
  }

 private:
  const int64_t most_late_rows_;
  LocalExperts local_;
  ExpertWeights weights_;
  Tensor x_, choices_;
};

// A look-up in a mapped table then reads a page, and not megabytes.
void expect_scattered_reads(const StoredMatrix& table) {
  const int64_t value_bytes = storage_bytes(table.storage, table.rows * table.cols);
  for (const auto& [data, bytes] : {std::pair(table.values, value_bytes),
                                    std::pair(table.scales, stored_bytes(table) - value_bytes)}) {
    if (data) WatchedFile::expect_scattered_reads(std::as_bytes(std::span(data, bytes)));
  }
}

class OnCpu final : public Installation {
 public:
  explicit OnCpu(const InstallOrder& order)
      : Installation(order.model.state()),
        cpu_(make_backend(order.options.kernels, order.options.precision,
                          static_cast<int>(*order.options.threads), order.budget)) {
    CpuNeeds needs{order.model, order.weights.stored(), {}, order.budget.used()};
    for (const StoredMatrix& stored : needs.stored) needs.elsewhere.push_back(!stored.values);
    CpuPlan plan = plan_on_cpu(needs, order.options, *cpu_);
    route.state = plan.state;
    route.checkpoint = &order.checkpoint;
    step = plan.step;
    context = plan.context;
    context_bound = "--memory " + format_bytes(order.budget.limit());
    description = cpu_->description();
    if (order.options.in_int8) description += ", int8 weights";
    if (plan.streaming) stream_weights(order, plan);
    if (plan.file) {
      front_ = &logs_.emplace(*front_, order.options.latents_folder, *plan.file, order.budget);
      description += ", with the latents on disk";
    }
    maps_every_weight = !plan.streaming && !order.options.in_int8;
    for (size_t id = 0; const StoredMatrix& stored : order.weights.stored()) {
      if (!order.model.tensors().entries[id++].stays_on_host) continue;
      expect_scattered_reads(stored);
      maps_every_weight = false;
    }
    mapped_weights = order.budget.claim(order.weights.mapped_bytes(), "weights");
    order.weights.make_int8_copies(order.checkpoint, static_cast<int>(*order.options.threads));
    order.weights.place(*front_);
  }

  Backend& backend() override { return *front_; }

 private:
  void stream_weights(const InstallOrder& order, const CpuPlan& plan) {
    const StreamPlan& streaming = *plan.streaming;
    allowance_ = order.budget.claim(plan.program_allowance, "the program");
    front_ = route.streamed =
        &streamed_.emplace(*cpu_, order.checkpoint, order.weights, streaming, order.budget);
    route.experts = &experts_.emplace(step);
    context_bound += " beside a cache of weights. --context can ask for more";
    description +=
        fmt::format(", streaming {} of weights from disk through a cache of {}",
                    format_bytes(streaming.expert_bytes() + streaming.streamed_shared_bytes()),
                    format_bytes(streaming.slots() * streaming.slot_bytes()));
  }

  const std::unique_ptr<Backend> cpu_;
  Budget::Claim allowance_;
  std::optional<StreamedWeights> streamed_;
  std::optional<LateExperts> experts_;
  std::optional<LogsInFile> logs_;
  Backend* front_ = cpu_.get();  // the first of those that an op passes through
};

}  // namespace

std::unique_ptr<Installation> install_on_cpu(const InstallOrder& order) {
  interleave_memory();
  return std::make_unique<OnCpu>(order);
}

}  // namespace longskim
