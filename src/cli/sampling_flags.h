// Flags that override a model's own sampling settings.
#pragma once

#include <array>

#include "cli/flags.h"
#include "engine/sampler.h"

namespace longskim {

class SamplingFlags {
 public:
  void declare(Flags& flags);

  // With no --seed, each call gives a new one.
  SamplingOptions over(const SamplingOptions& defaults) const;

 private:
  std::array<std::optional<double>, std::size(kSamplingSettings)> settings_;
  std::optional<int64_t> top_k_;
  std::optional<uint64_t> seed_;
};

}  // namespace longskim
