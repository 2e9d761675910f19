// What each layer of a model uses, found by walking a step without running it.
#pragma once

#include <set>

#include "models/model.h"

namespace longskim {

struct ExpertUse {
  ExpertWeights weights;
  int64_t chosen;  // for each token
};

// The first layer includes what comes before it, and the last what comes after.
struct LayerUse {
  std::set<int32_t> weights;  // by id; not the routed experts, nor tables that stay on the host
  std::vector<ExpertUse> experts;
  std::set<int64_t> logs, carries;  // by offset
};

struct Survey {
  explicit Survey(const Model& model);

  std::vector<LayerUse> layers;
  std::set<int64_t> scanned_logs;  // those that a token reads in full, not just by a selection
};

// The ops of a step, on tensors that have no memory behind them. The last rows get logits.
std::vector<Op> ops_of_step(const Model& model, int64_t rows, int64_t logit_rows);
std::vector<Op> ops_before_tail(const Model& model, int64_t rows);
std::vector<Op> ops_of_draft(const Model& model);

}  // namespace longskim
