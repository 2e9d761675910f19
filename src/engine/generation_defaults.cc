#include "engine/generation_defaults.h"

#include "base/error.h"
#include "checkpoint/checkpoint.h"
#include "models/model.h"

namespace longskim {
namespace {

// Settings of transformers that change the output, each with the value at which it does not.
// max_length is left out: publishers set it to the context limit, or leave the library's default.
constexpr std::pair<std::string_view, std::string_view> kUnsupported[] = {
    {"num_beams", "1"},
    {"forced_eos_token_id", "null"},
    {"forced_bos_token_id", "null"},
    {"top_h", "null"},
    {"guidance_scale", "1"},
    {"encoder_repetition_penalty", "1"},
    {"exponential_decay_length_penalty", "null"},
    {"typical_p", "1"},
    {"epsilon_cutoff", "0"},
    {"eta_cutoff", "0"},
    {"penalty_alpha", "0"},
    {"no_repeat_ngram_size", "0"},
    {"min_length", "0"},
    {"min_new_tokens", "0"},
    {"bad_words_ids", "[]"},
    {"suppress_tokens", "[]"},
    {"sequence_bias", "[]"},
    {"begin_suppress_tokens", "[]"},
    {"stop_strings", "[]"},
    {"max_new_tokens", "null"}};

SamplingOptions read_sampling(const Config& config) {
  SamplingOptions sampling{.top_k =
                               std::max<int64_t>(config.integer("top_k", -1, INT32_MAX, 0), 0)};
  for (const auto& [name, member, min, max] : kSamplingSettings) {
    const double value = config.number(name, sampling.*member);
    if (value < min || value > max)
      config.refuse(name, fmt::format("a number from {} to {}", min, max));
    sampling.*member = value;
  }
  // Some publishers set a temperature and leave do_sample out, so only "false" means greedy.
  if (!config.flag("do_sample", true)) sampling.temperature = 0;
  return sampling;
}

}  // namespace

GenerationDefaults read_generation_defaults(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "generation_config.json";
  const Config generation = exists(path) ? Config::read(path) : Config::parse("{}", path.string());
  GenerationDefaults defaults{read_sampling(generation)};

  const Config model = read_model_config(folder);
  for (const Config& config : {generation, model, text_config(model)}) {
    for (const int64_t id : config.integers("eos_token_id", 0, INT32_MAX)) {
      defaults.stop_tokens.push_back(static_cast<TokenId>(id));
    }
  }
  for (const auto& [key, neutral] : kUnsupported) {
    if (generation.is_absent_or(key, neutral)) continue;
    defaults.warnings.push_back(
        fmt::format("{}: {} is not supported, and is ignored", path.string(), key));
  }
  return defaults;
}

}  // namespace longskim
