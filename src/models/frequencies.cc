#include "models/frequencies.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>

namespace longskim {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

// How far pair i, of a given frequency, is slowed: from 0 (not at all) to 1 (by the whole factor).
using Ramp = std::function<double(int64_t i, double frequency)>;

// YaRN ramps over the pairs between those that turn beta_fast and beta_slow times in the context.
Ramp yarn_ramp(double theta, int64_t width, const Config& scaling) {
  scaling.require("truncate", {"true"});
  for (const char* key : {"mscale", "mscale_all_dim"}) scaling.require(key, {"null"});
  if (theta <= 1) scaling.refuse("factor", "none, with a rotary base of 1 or less");
  const double context = scaling.positive("original_max_position_embeddings");
  const auto pair_turning = [&](double turns) {
    return width * std::log(context / (kTurn * turns)) / (2 * std::log(theta));
  };
  const double first = std::max(std::floor(pair_turning(scaling.positive("beta_fast", 32))), 0.0);
  const double last =
      std::min(std::ceil(pair_turning(scaling.positive("beta_slow", 1))), width - 1.0);
  return [=](int64_t i, double /*frequency*/) {
    return (i - first) / (last == first ? 0.001 : last - first);
  };
}

// Llama 3 ramps over the number of turns itself.
Ramp llama3_ramp(const Config& scaling) {
  const double context = scaling.positive("original_max_position_embeddings");
  const double high = scaling.positive("high_freq_factor");
  const double low = scaling.positive("low_freq_factor");
  return [=](int64_t /*i*/, double frequency) {
    return (high - context * frequency / kTurn) / (high - low);
  };
}

}  // namespace

std::vector<float> plain_frequencies(double theta, int64_t width) {
  std::vector<float> frequencies(width / 2);
  for (int64_t i = 0; i < width / 2; ++i) frequencies[i] = std::pow(theta, -2.0 * i / width);
  return frequencies;
}

Config rope_settings(const Config& config) {
  if (config.has("rope_scaling")) return config.section("rope_scaling");
  if (config.has("rope_parameters")) return config.section("rope_parameters");
  return Config::parse("{}", config.source());
}

std::string scaling_type(const Config& scaling) {
  return scaling.text("rope_type", scaling.text("type", "default"));
}

std::vector<float> scaled_frequencies(double theta, int64_t width, const Config& scaling) {
  std::vector<float> frequencies = plain_frequencies(theta, width);
  const std::string type = scaling_type(scaling);
  if (type == "default") {
    scaling.require("factor", {"1"});
    return frequencies;
  }

  Ramp ramp = [](int64_t /*i*/, double /*frequency*/) { return 1.0; };
  if (type == "yarn") {
    ramp = yarn_ramp(theta, width, scaling);
  } else if (type == "llama3") {
    ramp = llama3_ramp(scaling);
  } else if (type != "linear") {
    scaling.refuse(scaling.has("rope_type") ? "rope_type" : "type",
                   "default, linear, llama3 or yarn");
  }
  const double factor = scaling.positive("factor");
  for (int64_t i = 0; i < width / 2; ++i) {
    const double slowed = std::clamp(ramp(i, frequencies[i]), 0.0, 1.0);
    frequencies[i] *= 1 - slowed + slowed / factor;
  }
  return frequencies;
}

}  // namespace longskim
