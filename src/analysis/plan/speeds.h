// Estimated speed against depth: the work of a step's ops, at a machine's rates.
#pragma once

#include <set>

#include "analysis/plan/housing.h"

namespace longskim {

// With no drafts accepted, and nothing found in the prefix cache.
struct SpeedAtDepth {
  int64_t depth;
  StageTimes decode, prefill;  // for a token of one sequence
  double batch_tokens_per_s;   // of all the sequences, decoding together
  double prefill_seconds;      // for a prompt that long
  double first_answer_seconds;
  double exchanged_bytes;  // between machines, for a decoded token
  double undivided_share;  // of the bytes that it reads, those that are not routed experts
};

std::set<std::string_view> kernels_of(const Model& model, std::span<const StoredMatrix> stored);

// At a few depths up to the options' context.
std::vector<SpeedAtDepth> estimate_speeds(const Model& model, std::span<const StoredMatrix> stored,
                                          const EngineOptions& options,
                                          const MachineProfile& machine, const Housing& housing,
                                          int64_t reasoning_tokens);

}  // namespace longskim
