#include "engine/engine.h"

#include <algorithm>

#include "base/console.h"
#include "base/interrupt.h"
#include "engine/on_ranks.h"

namespace longskim {

void check_model_config(const std::filesystem::path& folder) {
  make_model(read_model_config(folder), Precision::kFast);
}

Engine::Engine(const std::filesystem::path& folder, const EngineOptions& options)
    : Engine(folder, options, read_model_config(folder)) {}

Engine::Engine(const std::filesystem::path& folder, const EngineOptions& options,
               const Config& config)
    : folder_(folder),
      model_(make_model(config, options.precision)),
      checkpoint_(folder),
      weights_(add_draft_layers(config, options).tensors(), checkpoint_),
      options_(settled(options, *model_, config_path())),
      budget_(*options_.memory) {
  try {
    install();
  } catch (const BadInput& error) {
    throw BadInput("{}: {}", folder.string(), error.what());
  }
  runner_.emplace(*model_, backend(), route(), budget_, installation_->step);
}

const Model& Engine::add_draft_layers(const Config& config, const EngineOptions& options) {
  if (options.step.tentative_rows > 0) {
    model_ = model_with_drafts(config, options.precision, checkpoint_);
  }
  return *model_;
}

void Engine::install() {
  const InstallOrder order{*model_, checkpoint_, weights_, options_, budget_};
  if (options_.in_int8) {
    weights_.describe_in_int8(*model_);
    if (std::ranges::count(weights_.stored(), Storage::kInt8, &StoredMatrix::storage) == 0) {
      notice("--quantize int8 changes nothing, as this model has no BF16 matrix to convert");
    }
  }
  if (options_.device == DeviceChoice::kCuda) {
    try {
      installation_ = install_on_gpus(order);
    } catch (const Interrupted&) {
      throw;
    } catch (const Error& error) {
      throw BadInput("--device cuda: {}", error.what());
    }
    announcement_ = fmt::format("running on {}, as --device says", description());
    return;
  }
  installation_ = options_.ranks ? install_on_ranks(order) : install_on_cpu(order);
  announcement_ = fmt::format(
      "running on the CPU ({}), as {}", description(),
      options_.device == DeviceChoice::kCpu ? "--device says" : "only --device cuda picks a GPU");
}

void Engine::announce_device() {
  if (!announcement_.empty()) notice(std::exchange(announcement_, ""));
}

void Engine::check_length(int64_t tokens, std::string_view what) const {
  if (tokens <= context()) return;
  const std::string bound = context() == model_->context_limit() ? "the limit in " + config_path()
                            : options_.context
                                ? "as --context says"
                                : "the most that fits in " + installation_->context_bound;
  throw BadInput("{}: found {} tokens, expected at most {}, {}", what, tokens, context(), bound);
}

void Engine::check_ids(std::span<const TokenId> ids, std::string_view what) const {
  for (const TokenId id : ids) {
    if (id >= 0 && id < model_->vocabulary()) continue;
    throw BadInput("{}: found the token id {}, expected 0 to {} from vocab_size in {}", what, id,
                   model_->vocabulary() - 1, config_path());
  }
}

}  // namespace longskim
