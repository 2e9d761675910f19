#include "engine/engine.h"

#include "base/machine.h"
#include "base/units.h"

namespace longskim {

Engine::Engine(const std::filesystem::path& folder, const EngineOptions& options)
    : folder_(folder),
      model_(make_model(read_model_config(folder), options.precision)),
      checkpoint_(folder),
      weights_(model_->tensors(), checkpoint_),
      budget_(options.memory.value_or(usable_memory() / 10 * 9)),
      backend_(make_backend(options.device == DeviceChoice::kCuda ? "cuda" : options.kernels,
                            options.precision, options.threads ? *options.threads : usable_cores(),
                            budget_)),
      sequences_(options.sequences) {
  const std::string config = (folder / "config.json").string();
  const int64_t limit = model_->context_limit();
  const int64_t wanted = options.context.value_or(limit);
  if (wanted > limit) {
    throw BadInput("--context: found {} tokens, expected at most {}, the limit in {}", wanted,
                   limit, config);
  }
  StepLimits step = options.step;
  step.rows = std::min(step.rows, wanted * sequences_);
  step.logit_rows = std::min(std::max(step.logit_rows, sequences_), step.rows);
  step.tentative_rows = std::min(step.tentative_rows, step.rows);

  context_ = plan_context(options, step);
  if (context_ == limit) {
    context_bound_ = "the limit in " + config;
  } else if (options.context) {
    context_bound_ = "as --context says";
  } else {
    context_bound_ =
        fmt::format("the most that fits in --memory {}", format_bytes(budget_.limit()));
  }

  mapped_weights_ = budget_.claim(weights_.mapped_bytes(), "weights");
  weights_.place(*backend_);
  runner_.emplace(*model_, *backend_, budget_, step);
}

int64_t Engine::plan_context(const EngineOptions& options, const StepLimits& step) const {
  const StateLayout& state = model_->state();
  const int64_t weights = weights_.mapped_bytes() + weights_.copied_bytes();
  const int64_t scratch = plan_scratch(*model_, *backend_, step).total();
  const int64_t for_each = (budget_.limit() - weights - scratch) / sequences_;
  const int64_t pages =
      (for_each - state.carry_bytes()) / (state.sequence_bytes(1) - state.carry_bytes());
  const int64_t most = std::clamp<int64_t>(pages, 0, Model::kMaxContext) * state.page_tokens();
  const int64_t context =
      options.context.value_or(std::clamp<int64_t>(most, 1, model_->context_limit()));
  if (context <= most) return context;

  const int64_t sequences = sequences_ * state.sequence_bytes(context);
  const int64_t total = weights + scratch + sequences;
  throw BadInput(
      "{}: needs {} of memory ({} of weights, {} of scratch, {} of state), but the budget is {}: "
      "{} "
      "short. {}",
      folder_.string(), format_bytes(total), format_bytes(weights), format_bytes(scratch),
      format_bytes(sequences), format_bytes(budget_.limit()), format_bytes(total - budget_.limit()),
      most > 0 ? fmt::format("Raise --memory, or use --context {} or less.", most)
               : "Lower --chunk, or raise --memory: weights beyond RAM are then paged from disk.");
}

void Engine::check_length(int64_t tokens, std::string_view what) const {
  if (tokens <= context_) return;
  throw BadInput("{}: found {} tokens, expected at most {}, {}", what, tokens, context_,
                 context_bound_);
}

void Engine::check_ids(std::span<const TokenId> ids, std::string_view what) const {
  for (const TokenId id : ids) {
    if (id >= 0 && id < model_->vocabulary()) continue;
    throw BadInput("{}: found the token id {}, expected 0 to {} from vocab_size in {}", what, id,
                   model_->vocabulary() - 1, (folder_ / "config.json").string());
  }
}

}  // namespace longskim
