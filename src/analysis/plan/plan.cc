#include "analysis/plan/plan.h"

#include "analysis/plan/kernel_timing.h"
#include "analysis/released_tensors.h"
#include "base/units.h"
#include "checkpoint/locate.h"
#include "engine/quantize.h"
#include "models/presets.h"

namespace longskim {
namespace {

std::unique_ptr<Model> model_to_run(const Config& config, const EngineOptions& options) {
  return make_model(config, options.precision,
                    options.step.tentative_rows > 0 ? Drafts::kWith : Drafts::kWithout);
}

std::vector<StoredMatrix> weights_to_run(const Model& model, const EngineOptions& options) {
  const std::vector<StoredMatrix> released = as_released(model.tensors());
  return options.in_int8 ? described_in_int8(model, released) : released;
}

struct Candidate {
  const NamedConfig& named;
  std::unique_ptr<Model> model;
  EngineOptions options;  // with a context
};

// In a comparison, a model with a lower limit than --context is planned at that limit.
std::vector<Candidate> with_contexts(std::span<const NamedConfig> models,
                                     const EngineOptions& asked) {
  std::vector<Candidate> candidates;
  for (const NamedConfig& named : models) {
    Candidate candidate{named, model_to_run(named.config, asked), asked};
    const int64_t limit = candidate.model->context_limit();
    if (!asked.context || (models.size() > 1 && asked.context > limit)) {
      candidate.options.context = limit;
    }
    candidates.push_back(std::move(candidate));
  }
  return candidates;
}

MachineProfile machine_for(std::span<const Candidate> candidates, const PlanOptions& options) {
  if (options.machine) {
    MachineProfile machine = *options.machine;
    if (machine.precision != options.engine.precision) machine.kernels.clear();
    return machine;
  }
  std::set<std::string_view> kernels;
  for (const auto& [named, model, engine] : candidates) {
    settled(engine, *model, named.name);  // a refusal need not wait for the timing
    kernels.merge(kernels_of(*model, weights_to_run(*model, engine)));
  }
  return measure_this_machine(options.engine, kernels);
}

Plan make_plan(const Candidate& candidate, const PlanOptions& options,
               const MachineProfile& machine) {
  const auto& [named, model, asked] = candidate;
  Plan plan{.model = named.name,
            .machine = machine.name,
            .rates_are_measured = !machine.kernels.empty(),
            .sequences = options.engine.sequences,
            .reasoning_tokens = options.reasoning_tokens,
            .weights = weights_by_kind(
                *make_model(named.config, options.engine.precision, Drafts::kWith), named.config)};
  EngineOptions engine = asked;
  if (!engine.memory) engine.memory = default_budget(machine.memory);
  if (!engine.threads) engine.threads = machine.threads;
  plan.context = *engine.context;
  engine = settled(engine, *model, named.name);

  plan.logs = logs_by_kind(*model);
  plan.carries = carries_by_kind(*model);
  plan.other_designs = logs_in_other_designs(*model, named.config);
  plan.layers = layer_kinds(*model, plan.context);
  const std::vector<StoredMatrix> stored = weights_to_run(*model, engine);
  plan.housing = house(*model, stored, engine, machine);
  if (options.engine.context > plan.context) {
    plan.housing.remarks.push_back(fmt::format(
        "Planned at its limit of {} tokens, short of --context.", format_count(plan.context)));
  }
  plan.speeds =
      estimate_speeds(*model, stored, engine, machine, plan.housing, options.reasoning_tokens);
  if (options.prices) {
    plan.cost.emplace(*options.prices, plan.context, options.turns, options.reasoning_tokens);
  }
  return plan;
}

}  // namespace

NamedConfig find_config(const std::string& model) {
  const bool is_bare_name = model.find('/') == std::string::npos && !std::filesystem::exists(model);
  if (is_bare_name) return {model, preset_config(model, PresetSize::kFull)};
  return {model, read_model_config(locate_model_description(model))};
}

std::vector<int64_t> Plan::spread_lengths() const {
  std::vector<int64_t> lengths = {8 << 10, 128 << 10};
  std::erase_if(lengths, [&](int64_t length) { return length >= context; });
  lengths.push_back(context);
  return lengths;
}

std::vector<Plan> make_plans(std::span<const NamedConfig> models, const PlanOptions& options) {
  if (options.engine.device == DeviceChoice::kCuda &&
      (!options.machine || options.machine->gpu_memory.empty())) {
    throw BadInput(R"(--device cuda: expected a --machine file that describes the "gpu")");
  }
  const std::vector<Candidate> candidates = with_contexts(models, options.engine);
  const MachineProfile machine = machine_for(candidates, options);
  std::vector<Plan> plans;
  plans.reserve(candidates.size());
  for (const Candidate& candidate : candidates)
    plans.push_back(make_plan(candidate, options, machine));
  return plans;
}

}  // namespace longskim
