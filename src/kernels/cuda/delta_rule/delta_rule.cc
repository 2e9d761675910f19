#include "kernels/cuda/delta_rule/forms.h"
#include "kernels/cuda/kernels.h"

namespace longskim::cuda {
namespace {

// Shorter chunks are done before the chunked form has filled its pipeline.
constexpr int64_t kFewestChunkedRows = 16;

}  // namespace

int64_t workspace_bytes(const ops::DeltaRule& op, const Target& /*target*/) {
  return delta_rule::stepwise_workspace_bytes(op);
}

// Only the kernels see how long each chunk is, so a batch that may be mixed gets both forms.
void run(const ops::DeltaRule& op, Context& context) {
  const int64_t rows = op.out.rows;
  const int64_t chunks = op.batch.chunks.rows;
  const int64_t longest_if_none_is_empty = rows - (chunks - 1);
  if (!context.target.fast() || !delta_rule::suits_chunked(op) ||
      longest_if_none_is_empty < kFewestChunkedRows) {
    delta_rule::run_stepwise(op, rows, context);
  } else if (chunks == 1) {
    delta_rule::run_chunked(op, 1, context);
  } else {
    delta_rule::run_stepwise(op, kFewestChunkedRows - 1, context);
    delta_rule::run_chunked(op, kFewestChunkedRows, context);
  }
}

}  // namespace longskim::cuda
