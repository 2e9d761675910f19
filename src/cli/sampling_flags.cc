#include "cli/sampling_flags.h"

#include <algorithm>
#include <random>

namespace longskim {

void SamplingFlags::declare(Flags& flags) {
  constexpr std::array<const char*, std::size(kSamplingSettings)> kHelp = {
      "0 always takes the likeliest token. This and the next six default to the model's "
      "generation_config.json",
      "Keep the likeliest tokens that add up to this share",
      "Drop tokens below this share of the likeliest",
      "Above 1, discourages tokens of the prompt and the reply",
      "Subtracted from the logit of a token that the reply holds",
      "The same, for each time that it does"};
  for (size_t i = 0; const SamplingSetting& setting : kSamplingSettings) {
    std::string flag = std::string("--") + setting.name;
    std::ranges::replace(flag, '_', '-');
    flags.number(flag, settings_[i], setting.min, setting.max, kHelp[i]);
    ++i;
  }
  flags.size("--top-k", top_k_, 0, INT32_MAX, "Keep the likeliest N tokens; 0 keeps all");
  flags.seed("--seed", seed_, "The same seed gives the same reply. By default, a random one");
}

SamplingOptions SamplingFlags::over(const SamplingOptions& defaults) const {
  SamplingOptions options = defaults;
  for (size_t i = 0; const SamplingSetting& setting : kSamplingSettings) {
    options.*setting.value = settings_[i++].value_or(defaults.*setting.value);
  }
  options.top_k = top_k_.value_or(defaults.top_k);
  options.seed = seed_.value_or(std::random_device()());
  return options;
}

}  // namespace longskim
