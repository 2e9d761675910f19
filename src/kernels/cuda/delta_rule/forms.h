// The two forms of the delta rule. Each leaves alone the chunks that are not its own.
#pragma once

#include "kernels/cuda/context.h"
#include "kernels/ops.h"

namespace longskim::cuda::delta_rule {

// Token by token in float32, for any shape. Runs the chunks of at most `most_rows`.
int64_t stepwise_workspace_bytes(const ops::DeltaRule& op);
void run_stepwise(const ops::DeltaRule& op, int64_t most_rows, Context& context);

// Sixteen tokens at a time on tensor cores. Runs the chunks of at least `fewest_rows`.
bool suits_chunked(const ops::DeltaRule& op);
void run_chunked(const ops::DeltaRule& op, int64_t fewest_rows, Context& context);

}  // namespace longskim::cuda::delta_rule
