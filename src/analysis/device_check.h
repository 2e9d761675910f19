// Checks each op of a GPU against the CPU, before a user's model is trusted to it.
#pragma once

#include <functional>
#include <set>

#include "base/config.h"
#include "kernels/backend.h"

namespace longskim {

using BackendMaker = std::function<std::unique_ptr<Backend>(Budget&)>;

// Runs a random model of this config on the CPU, and then on the back end. After each op the CPU's
// result replaces the other's, so no error carries over. Throws Error, naming the first op that
// differs. Returns the kinds of op that ran, by their index in Op.
std::set<size_t> check_ops(const Config& config, Precision precision, int64_t prompt_tokens,
                           const BackendMaker& make);

// Between them, these use every kind of op.
std::vector<Config> configs_for_checking();

// All of those, on every GPU that opens.
void check_gpus(Precision precision);

}  // namespace longskim
