// A model loaded from a folder, with its memory planned: what starts does not run out later.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "engine/runner.h"
#include "engine/weights.h"

namespace longskim {

enum class DeviceChoice { kAuto, kCpu, kCuda };

struct EngineOptions {
  Precision precision = Precision::kFast;
  std::string kernels = "auto";
  std::optional<int64_t> threads;  // by default, one for each core
  std::optional<int64_t> memory;   // by default, most of the machine's
  std::optional<int64_t> context;  // by default, the model's limit or else the most that fits
  int64_t sequences = 1;           // how many may be that long at once
  StepLimits step{.rows = 512};
  DeviceChoice device = DeviceChoice::kCpu;
  std::optional<int64_t> gpu_memory;  // for each GPU; by default, most of what is free
};

class Engine {
 public:
  // Throws BadInput for a faulty checkpoint, or settings that do not fit in memory.
  Engine(const std::filesystem::path& folder, const EngineOptions& options);

  const Model& model() const { return *model_; }
  const Weights& weights() const { return weights_; }
  Backend& backend() { return *backend_; }
  Budget& budget() { return budget_; }
  Runner& runner() { return *runner_; }
  int64_t context() const { return context_; }
  int64_t sequences() const { return sequences_; }

  Sequence new_sequence() { return {model_->state(), *backend_, context_}; }

  // Throw BadInput, naming `what`, for more tokens than the context holds, or an unknown id.
  void check_length(int64_t tokens, std::string_view what) const;
  void check_ids(std::span<const TokenId> ids, std::string_view what) const;

 private:
  int64_t plan_context(const EngineOptions& options, const StepLimits& step) const;

  const std::filesystem::path folder_;
  const std::unique_ptr<Model> model_;
  const Checkpoint checkpoint_;
  const Weights weights_;
  Budget budget_;
  const std::unique_ptr<Backend> backend_;
  const int64_t sequences_;
  int64_t context_ = 0;
  std::string context_bound_;  // why the context is no longer, and what to do about it
  Budget::Claim mapped_weights_;
  std::optional<Runner> runner_;
};

}  // namespace longskim
