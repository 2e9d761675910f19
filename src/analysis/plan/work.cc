#include "analysis/plan/work.h"

#include <cmath>

#include "kernels/op_handles.h"
#include "kernels/op_stage.h"

namespace longskim {
namespace {

struct ElementCounter final : HandleVisitor {
  void on_tensor(Tensor& tensor) override { count += tensor.rows * tensor.cols; }

  double count = 0;
};

class WorkCounter {
 public:
  WorkCounter(Stage stage, std::span<const StoredMatrix> weights, const StepShape& shape)
      : stage_(stage),
        weights_(weights),
        sequences_(shape.sequences),
        tokens_(shape.tokens),
        depth_(shape.depth + (shape.tokens + 1) / 2) {}

  Work operator()(const ops::Matmul& op) const {
    return product(op.weight, op.out.cols, op.x.rows);
  }

  Work operator()(const ops::MatmulTransposed& op) const {
    Work work = product(op.weight, op.groups * op.depth, op.x.rows);
    work.kernel = "transposed";
    return work;
  }

  Work operator()(const ops::ExpertMatmul& op) const {
    const double pool = op.weights.count;
    const double read = pool * (1 - std::pow(1 - op.choices.cols / pool, op.choices.rows));
    Work work = product(op.weights.first, read * op.weights.first.rows, op.out.rows / read);
    work.source = Work::Source::kExperts;
    return work;
  }

  Work operator()(const ops::Select& op) const {
    const RowFormat& format = op.keys.format;
    const double sharers = op.pool ? 1 : tokens_;
    const double rows = sequences_ * tokens_ / sharers * scored_rows(op, depth_);
    return {stage_,
            format.encoding == RowEncoding::kFp4 ? "index fp4" : "index",
            Work::Source::kState,
            rows * format.width,
            sharers * op.head_weights.cols,
            rows * encoded_bytes(format),
            format.encoding != RowEncoding::kF32};
  }

  Work operator()(const ops::Attend& op) const {
    const double logged = attended_rows(op, depth_);
    const double recent = window_rows(op, depth_);
    const double group = 1.0 * op.heads / op.keys.heads;
    // Each token has a window and a selection of its own. The rest is read once for all.
    const double log_reads = sequences_ * logged * (op.selection ? tokens_ : 1);
    const double window_reads = sequences_ * recent * tokens_;
    const double reads = std::max(log_reads + window_reads, 1.0);
    const int64_t log_row_bytes = encoded_bytes(op.keys.format) +
                                  (op.values == op.keys ? 0 : encoded_bytes(op.values.format));
    return {stage_,
            op.values == op.keys ? "attention" : grouped_attention_kernel(op.keys.format.width),
            Work::Source::kState,
            reads * (op.queries.cols + op.out.cols) / group,
            sequences_ * tokens_ * (logged + recent) * group / reads,
            log_reads * op.keys.heads * log_row_bytes +
                sequences_ * recent * encoded_bytes(op.window.ring.format)};
  }

  // A token decays each value, and reads, writes and reads it.
  Work operator()(const ops::DeltaRule& op) const {
    const double values = sequences_ * op.state.rows * op.state.format.width;
    return {stage_, "delta rule", Work::Source::kState, values, 4 * tokens_, 8 * values};
  }

  Work operator()(const auto& small_op) const {
    Op op = small_op;
    ElementCounter elements;
    visit_handles(op, elements);
    return {stage_, "rows", Work::Source::kState, elements.count, 1, 4 * elements.count};
  }

 private:
  Work product(const Weight& weight, double rows, double uses) const {
    const StoredMatrix& matrix = weights_[weight.id];
    return {stage_,
            matrix_kernel(matrix),
            Work::Source::kSharedWeights,
            rows * weight.cols,
            uses,
            rows / weight.rows * stored_bytes(matrix),
            has_four_bits(matrix.storage) || matrix.storage == Storage::kInt8};
  }

  const Stage stage_;
  const std::span<const StoredMatrix> weights_;
  const double sequences_, tokens_;
  const int64_t depth_;  // of the middle token
};

}  // namespace

std::string_view matrix_kernel(const StoredMatrix& matrix) {
  switch (matrix.storage) {
    case Storage::kF16:
      return "f16";
    case Storage::kBf16:
      return "bf16";
    case Storage::kFp8:
      if (matrix.scale_storage == Storage::kF32) return "fp8 with float scales";
      return matrix.block.cols == kFineFp8Block ? "fp8 in small blocks" : "fp8";
    case Storage::kFp4:
      return "fp4";
    case Storage::kInt4:
      return "int4";
    case Storage::kInt8:
      return "int8";
    default:
      return "f32";
  }
}

int64_t scored_rows(const ops::Select& op, int64_t depth) {
  return std::min(depth / op.keys.stride, op.pool ? op.pool.cols * op.block : INT64_MAX);
}

std::string_view grouped_attention_kernel(int64_t head_width) {
  return head_width < 128 ? "narrow grouped attention" : "grouped attention";
}

int64_t attended_rows(const ops::Attend& op, int64_t depth) {
  if (!op.keys) return 0;
  return std::min(depth / op.keys.stride, op.selection ? op.selection.cols : INT64_MAX);
}

int64_t window_rows(const ops::Attend& op, int64_t depth) {
  return std::min(depth, op.window.ring.rows);
}

Work work_of(const Op& op, std::span<const StoredMatrix> weights, const StepShape& shape) {
  return std::visit(WorkCounter(stage_of(op), weights, shape), op);
}

}  // namespace longskim
