#include "engine/options.h"

#include "base/machine.h"

namespace longskim {

EngineOptions for_generating(EngineOptions options, int64_t draft_tokens) {
  options.spare_carries = 4;
  if (draft_tokens > 0) options.step.tentative_rows = options.step.logit_rows = draft_tokens + 1;
  return options;
}

EngineOptions settled(EngineOptions options, const Model& model, std::string_view config_name) {
  const int64_t limit = model.context_limit();
  const int64_t wanted = options.context.value_or(limit);
  if (wanted > limit) {
    throw BadInput("--context: found {} tokens, expected at most {}, the limit in {}", wanted,
                   limit, config_name);
  }
  if (!options.threads) options.threads = usable_cores();
  if (!options.memory) options.memory = default_budget(usable_memory());
  StepLimits& step = options.step;
  step.rows = std::min(step.rows, wanted * options.sequences);
  step.logit_rows =
      std::min(std::max({step.logit_rows, options.sequences, model.drafting().block}), step.rows);
  step.tentative_rows = std::min(step.tentative_rows, step.rows);
  return options;
}

}  // namespace longskim
