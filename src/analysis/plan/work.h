// What the ops of a step ask of a machine.
#pragma once

#include "kernels/backend.h"

namespace longskim {

struct StepShape {
  int64_t sequences = 1;
  int64_t tokens = 1;  // of each
  int64_t depth = 0;   // before them
};

// A kernel reads some values, and multiplies each `uses` times. Its speed depends on little else.
struct Work {
  enum class Source { kState, kSharedWeights, kExperts };

  Stage stage;
  std::string_view kernel;
  Source source;
  double values;
  double uses;
  double bytes;
  bool in_integers = false;
};

std::string_view matrix_kernel(const StoredMatrix& matrix);
std::string_view grouped_attention_kernel(int64_t head_width);

// The rows of a log that a token at `depth` scores, attends to, and has in its window.
int64_t scored_rows(const ops::Select& op, int64_t depth);
int64_t attended_rows(const ops::Attend& op, int64_t depth);
int64_t window_rows(const ops::Attend& op, int64_t depth);

// `weights` is by Weight::id. Every expert is taken to be as likely as any other.
Work work_of(const Op& op, std::span<const StoredMatrix> weights, const StepShape& shape);

}  // namespace longskim
