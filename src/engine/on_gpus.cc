#include <algorithm>
#include <deque>
#include <numeric>

#include "base/console.h"
#include "base/interrupt.h"
#include "base/units.h"
#include "engine/installation.h"
#include "engine/split_experts.h"

namespace longskim {
namespace {

constexpr int64_t kMostStepRows = 4096;

class OnGpus final : public Installation {
 public:
  explicit OnGpus(const InstallOrder& order)
      : Installation(order.model.state()),
        order_(order),
        threads_(static_cast<int>(*order.options.threads)) {
    if (!order.options.latents_folder.empty()) {
      throw BadInput("--latents-dir is for the CPU. A GPU's latents go to RAM when they must.");
    }
    open_gpus();
    choose_step();
    Placement placement = place_on_gpus(order.model, needs(), capacities_);
    gpus_.keep_first(static_cast<int>(placement.gpus.size()));
    check_banks(placement);
    mapped_weights = order.budget.claim(placement.host_expert_bytes, "the experts in RAM");
    route = placement.route;
    route.checkpoint = &order.checkpoint;
    route.overlaps_ops = true;
    context = placement.context;
    context_bound = "--gpu-memory " + format_bytes(std::ranges::min(capacities_));

    load_weights(placement);
    reserve_state();
    description = gpus_.description();
    keeps_same_bits = false;
    for (int32_t id = 0; const StoredMatrix& stored : order.weights.stored()) {
      if (order.model.tensors().entries[id].stays_on_host) host_tables_.add(id, stored);
      ++id;
    }
    route.host_tables = &host_tables_;
    if (placement.host_expert_bytes > 0) split_experts(placement);
    if (placement.host_log_bytes > 0) {
      // Only to try it. The pages are taken as sequences grow.
      order.budget.claim(placement.host_log_bytes + scratch().logits, "the latents in RAM");
      description += ", with the latents in RAM";
    }
  }

  Backend& backend() override { return gpus_; }

 private:
  void open_gpus() {
    const gpu::Module& module = gpu::cuda_module();
    const int count = module.device_count();
    for (int index = 0; index < count; ++index) {
      std::unique_ptr<gpu::Device> device;
      try {
        device = module.open(index, order_.options.precision);
      } catch (const Error& error) {
        if (capacities_.empty() && index + 1 == count) throw;
        notice(fmt::format("leaving out GPU {}: {}", index, error.what()));
        continue;
      }
      const int64_t free = std::max<int64_t>(device->info().free_bytes - kDriverBytes, 1);
      capacities_.push_back(std::min(order_.options.gpu_memory.value_or(free), free));
      gpus_.add(std::move(device), capacities_.back(), order_.budget);
    }
  }

  ScratchPlan scratch() const {
    return plan_scratch(order_.model, gpus_, step, 2 * std::ssize(capacities_));
  }

  int64_t scratch_on_a_gpu() const { return scratch().total() - scratch().logits; }

  // Large steps fill a GPU, and share the cost of streaming an expert among more tokens.
  void choose_step() {
    const EngineOptions& options = order_.options;
    step = options.step;
    const int64_t most = std::min(kMostStepRows, options.context.value_or(kMostStepRows));
    while (options.step_may_grow && 2 * step.rows <= most &&
           2 * scratch_on_a_gpu() <= std::ranges::min(capacities_) / 6) {
      step.rows *= 2;
    }
  }

  WeightUse use_of(int32_t id) const { return order_.model.tensors().entries[id].use; }

  PlacementNeeds needs() const {
    const EngineOptions& options = order_.options;
    PlacementNeeds needs{{},
                         scratch_on_a_gpu() + options.spare_scratch,
                         options.context,
                         options.sequences,
                         options.spare_carries};
    for (int32_t id = 0; const StoredMatrix& stored : order_.weights.stored()) {
      needs.weight_bytes.push_back(gpu::placed_bytes(stored, use_of(id++)));
    }
    return needs;
  }

  // One kernel serves a whole bank.
  void check_banks(const Placement& placement) const {
    for (const Placement::Experts& experts : placement.experts) {
      for (const WeightBank& bank : experts.use.weights.banks()) {
        const auto all = order_.weights.stored().subspan(bank.first.id, bank.count);
        const auto odd = std::ranges::find_if(all, [&](const StoredMatrix& each) {
          return each.storage != all[0].storage || each.scale_storage != all[0].scale_storage;
        });
        if (odd == all.end()) continue;
        throw BadInput("{} is stored unlike the first expert of its layer. Use --device cpu.",
                       order_.model.tensors().entries[bank.first.id + (odd - all.begin())].name);
      }
    }
  }

  void load_weights(const Placement& placement) {
    const std::span<const StoredMatrix> stored = order_.weights.stored();
    std::vector<int64_t> totals;
    for (const Placement::Gpu& share : placement.gpus) {
      int64_t& total = totals.emplace_back();
      for (const int32_t id : share.weights) total += gpu::placed_bytes(stored[id], use_of(id));
    }
    ProgressBar progress("Loading weights", ProgressBar::Unit::kBytes,
                         std::reduce(totals.begin(), totals.end()));
    int64_t done = 0;
    for (int index = 0; index < std::ssize(totals); ++index) {
      gpu::GpuBackend& gpu = gpus_.gpu(index);
      gpu::Conveyor& conveyor =
          conveyors_.emplace_back(gpu, threads_, order_.weights.mapped_bytes());
      Address next = weights_.emplace_back(gpu.allocate(totals[index], "weights"))->address();
      for (int32_t id = 0; id < std::ssize(stored); ++id) {
        throw_if_interrupted();
        if (!placement.gpus[index].weights.contains(id)) {
          gpu.device().bind(id, gpu::absent(stored[id]));
          continue;
        }
        gpu.device().bind(id, conveyor.send_one(stored[id], use_of(id), next));
        const int64_t bytes = gpu::placed_bytes(stored[id], use_of(id));
        next = next + bytes;
        progress.update(done += bytes);
      }
      conveyor.hold_ops_until_arrival();
    }
  }

  void reserve_state() {
    const int64_t sequences = order_.options.sequences;
    const int64_t pages = order_.model.state().pages_for(context);
    for (const StateDivision::Part& part : route.state.parts()) {
      gpu::Memory& memory = gpus_.gpu(part.place.gpu).memory(/*pinned=*/false);
      memory.reserve(pages * int64_t{sizeof(Address)}, sequences, "page tables");
      memory.reserve(part.carry_bytes, sequences + order_.options.spare_carries,
                     "the sequences' state");
      if (!part.place.pinned) memory.reserve(part.page_bytes, sequences * pages, "the context");
    }
  }

  void split_experts(const Placement& placement) {
    SplitExperts::Streams streams;
    for (int index = 0; const Placement::Gpu& share : placement.gpus) {
      streams.emplace_back();
      if (share.stream_slot_bytes > 0) {
        streams.back() = std::make_unique<gpu::ExpertStream>(
            gpus_.gpu(index), conveyors_[index], order_.weights.stored(), share.stream_slot_bytes);
      }
      ++index;
    }
    const EngineOptions& options = order_.options;
    auto cpu = make_backend(options.kernels, options.precision, threads_.size(), order_.budget);
    description += fmt::format(", with {} of experts in RAM ({})",
                               format_bytes(placement.host_expert_bytes), cpu->description());
    route.experts = &experts_.emplace(placement, order_.weights.stored(), gpus_, std::move(streams),
                                      std::move(cpu), threads_.size(), step.rows);
  }

  const InstallOrder order_;
  ThreadPool threads_;
  gpu::GpuGroup gpus_;
  std::vector<int64_t> capacities_;
  std::vector<std::unique_ptr<Allocation>> weights_;
  std::deque<gpu::Conveyor> conveyors_;
  std::optional<SplitExperts> experts_;
  HostTables host_tables_;
};

}  // namespace

std::unique_ptr<Installation> install_on_gpus(const InstallOrder& order) {
  return std::make_unique<OnGpus>(order);
}

}  // namespace longskim
