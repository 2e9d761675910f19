// A model loaded from a folder, with its memory planned: what starts does not run out later.
#pragma once

#include <filesystem>

#include "engine/installation.h"

namespace longskim {

// Throws BadInput unless the folder's config is one that an Engine can run. It needs no other file.
void check_model_config(const std::filesystem::path& folder);

class Engine {
 public:
  // Throws BadInput for a faulty checkpoint, or settings that do not fit in memory.
  Engine(const std::filesystem::path& folder, const EngineOptions& options);

  // With another config than the folder's. Stored state does not tell the two apart.
  Engine(const std::filesystem::path& folder, const EngineOptions& options, const Config& config);

  const Model& model() const { return *model_; }
  const Checkpoint& checkpoint() const { return checkpoint_; }
  Precision precision() const { return options_.precision; }
  bool is_in_int8() const { return options_.in_int8; }
  const Weights& weights() const { return weights_; }
  Backend& backend() { return installation_->backend(); }
  const Route& route() const { return installation_->route; }
  Budget& budget() { return budget_; }
  Runner& runner() { return *runner_; }
  int64_t context() const { return installation_->context; }
  int64_t sequences() const { return options_.sequences; }

  // Since the last call.
  StageTimes take_stage_times() { return installation_->take_stage_times(); }
  int64_t exchanged_bytes() const { return installation_->exchanged_bytes(); }

  // Whether logits are the same however tokens are batched.
  bool keeps_same_bits() const { return installation_->keeps_same_bits; }

  // False if some are streamed, converted, on a GPU or on another machine, or stay on the disk.
  bool maps_every_weight() const { return installation_->maps_every_weight; }

  // The devices in use, and what is kept where.
  const std::string& description() const { return installation_->description; }

  // Tells the user that, and why. Later calls say nothing.
  void announce_device();

  Sequence new_sequence() { return {route().state, backend(), context()}; }

  // Throw BadInput, naming `what`, for more tokens than the context holds, or an unknown id.
  void check_length(int64_t tokens, std::string_view what) const;
  void check_ids(std::span<const TokenId> ids, std::string_view what) const;

 private:
  const Model& add_draft_layers(const Config& config, const EngineOptions& options);
  void install();
  std::string config_path() const { return (folder_ / "config.json").string(); }

  const std::filesystem::path folder_;
  std::unique_ptr<Model> model_;
  const Checkpoint checkpoint_;
  Weights weights_;
  const EngineOptions options_;
  Budget budget_;
  std::unique_ptr<Installation> installation_;
  std::string announcement_;
  std::optional<Runner> runner_;
};

}  // namespace longskim
