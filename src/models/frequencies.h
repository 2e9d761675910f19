// The frequencies of rotary position encoding, and the ways that configs stretch them to reach a
// longer context: slow pairs are slowed further, by `factor`, and fast ones are left alone.
#pragma once

#include <vector>

#include "base/config.h"

namespace longskim {

// theta^(-2i / width) for each of the width / 2 pairs.
std::vector<float> plain_frequencies(double theta, int64_t width);

// A config's rope_scaling, or the rope_parameters that transformers 5 writes with the base inside,
// or else an empty section. That is what `scaling` means below.
Config rope_settings(const Config& config);

std::string scaling_type(const Config& scaling);
std::vector<float> scaled_frequencies(double theta, int64_t width, const Config& scaling);

}  // namespace longskim
