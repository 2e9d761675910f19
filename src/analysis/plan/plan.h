// Will it fit, and how fast will it be? Answered from a config alone.
#pragma once

#include "analysis/plan/hosted_cost.h"
#include "analysis/plan/inventory.h"
#include "analysis/plan/speeds.h"

namespace longskim {

struct PlanOptions {
  EngineOptions engine;
  std::optional<MachineProfile> machine;  // by default this one, which is then measured
  int64_t reasoning_tokens = 2048;
  std::optional<Prices> prices;
  int64_t turns = 50;
};

struct NamedConfig {
  std::string name;
  Config config;
};

// Of a preset, a folder or a hub name. A folder comes before a preset of the same name.
NamedConfig find_config(const std::string& model);

struct Plan {
  std::string model, machine;
  bool rates_are_measured;
  int64_t context, sequences, reasoning_tokens;
  std::vector<Amount> weights, logs, carries, other_designs;
  std::vector<LayerKind> layers;
  Housing housing;
  std::vector<SpeedAtDepth> speeds;
  std::optional<HostedCost> cost;

  // The lengths over which the carries are shown spread.
  std::vector<int64_t> spread_lengths() const;
};

// A model that does not fit is no error.
std::vector<Plan> make_plans(std::span<const NamedConfig> models, const PlanOptions& options);

}  // namespace longskim
