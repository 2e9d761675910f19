// Asking a lock's questions of an endpoint.
#pragma once

#include "analysis/endpoint.h"
#include "analysis/lock/lock.h"

namespace longskim {

// Nothing if it refuses greedy decoding, gives no log-probabilities, or reasons first: an answer's
// tokens then depend on others that cannot be compared.
std::optional<std::vector<Probe>> ask_greedily(const Endpoint& endpoint, const Lock& lock,
                                               int likeliest);

// With the endpoint's own sampling settings. A sample is the start of the reasoning and the answer.
std::vector<Probe> ask_for_samples(const Endpoint& endpoint, const Lock& lock, size_t samples);

}  // namespace longskim
