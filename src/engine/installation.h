// A model's weights on the devices that will run it, with room set aside for the rest.
#pragma once

#include "engine/options.h"
#include "engine/weights.h"

namespace longskim {

// All must outlive the installation. The options are settled.
struct InstallOrder {
  const Model& model;
  const Checkpoint& checkpoint;
  Weights& weights;
  const EngineOptions& options;
  Budget& budget;
};

struct Installation {
  explicit Installation(const StateLayout& layout) : route(layout) {}
  virtual ~Installation() = default;

  virtual Backend& backend() = 0;

  // The back end's, and whatever is spent outside it.
  virtual StageTimes take_stage_times() { return backend().take_stage_times(); }

  // To and from other machines, so far.
  virtual int64_t exchanged_bytes() const { return 0; }

  Route route;
  StepLimits step;
  int64_t context = 0;
  std::string context_bound;  // the memory that holds no longer a context, and its flag
  std::string description;
  bool keeps_same_bits = true;
  bool maps_every_weight = false;
  Budget::Claim mapped_weights;  // those that are read where they lie
};

// Both throw BadInput for settings that do not fit in memory.
std::unique_ptr<Installation> install_on_cpu(const InstallOrder& order);

// Also throws Error, with the reason, if there is no GPU to use.
std::unique_ptr<Installation> install_on_gpus(const InstallOrder& order);

}  // namespace longskim
