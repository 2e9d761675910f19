// What a model stores and reads, on any machine. All of it comes from the tensor table, the state's
// layout and the ops of a step, so it is what the engine would do.
#pragma once

#include "models/model.h"

namespace longskim {

struct Amount {
  std::string name;
  double bytes;
  std::string arithmetic;
};

double total_bytes(const std::vector<Amount>& amounts);

// Layers that treat history alike. The counts are rows, in one such layer, for the last token.
struct LayerKind {
  std::string name;
  int64_t kept = 0, scored = 0, attended = 0, window = 0;
  int64_t layers = 1;
};

// Of the whole download. `model` has its draft layers.
std::vector<Amount> weights_by_kind(const Model& model, const Config& config);

std::vector<Amount> logs_by_kind(const Model& model);     // for each token
std::vector<Amount> carries_by_kind(const Model& model);  // for each sequence

// For each token, in bf16, had the model been built otherwise. Published figures count like this.
std::vector<Amount> logs_in_other_designs(const Model& model, const Config& config);

std::vector<LayerKind> layer_kinds(const Model& model, int64_t context);

}  // namespace longskim
