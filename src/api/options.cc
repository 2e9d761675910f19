#include "api/options.h"

#include <algorithm>
#include <random>

namespace longskim {
namespace {

constexpr int64_t kMostOptionBytes = int64_t{1} << 50;

template <class Number>
std::optional<Number> in_range(std::string_view name, std::optional<Number> value,
                               std::type_identity_t<Number> min, std::type_identity_t<Number> max) {
  if (!value || (*value >= min && *value <= max)) return value;
  throw BadInput("{}: found {}, expected {} to {}", name, *value, min, max);
}

bool is_second_choice(std::string_view name, const std::string& value, std::string_view first,
                      std::string_view second) {
  if (value == first || value == second) return value == second;
  throw BadInput("{}: found '{}', expected {} or {}", name, value, first, second);
}

}  // namespace

EngineOptions engine_options_for(const LoadOptions& options) {
  const bool is_exact = is_second_choice("precision", options.precision, "fast", "exact");
  return for_generating({.precision = is_exact ? Precision::kExact : Precision::kFast,
                         .in_int8 = is_second_choice("quantize", options.quantize, "none", "int8"),
                         .threads = in_range("threads", options.threads, 1, 1024),
                         .memory = in_range("memory", options.memory, 1, kMostOptionBytes),
                         .context = in_range("context", options.context, 1, Model::kMaxContext),
                         .step_may_grow = true},
                        kDefaultDraftTokens);
}

DiskOptions disk_options_for(const LoadOptions& options) {
  return DiskOptions::in(options.cache_dir,
                         in_range("cache_size", options.cache_size, 0, kMostOptionBytes)
                             .value_or(DiskOptions::kDefaultBytes));
}

void apply_reply_options(const ReplyOptions& options, Request& request) {
  const auto set = [&](double SamplingOptions::*member, std::optional<double> value) {
    const SamplingSetting& setting =
        *std::ranges::find(kSamplingSettings, member, &SamplingSetting::value);
    double& target = request.sampling.*member;
    target = in_range(setting.name, value, setting.min, setting.max).value_or(target);
  };
  set(&SamplingOptions::temperature, options.temperature);
  set(&SamplingOptions::top_p, options.top_p);
  request.sampling.seed = options.seed.value_or(std::random_device()());
  request.max_tokens = in_range("max_tokens", options.max_tokens, 1, Model::kMaxContext);
}

}  // namespace longskim
