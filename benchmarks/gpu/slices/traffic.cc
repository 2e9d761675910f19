#include "traffic.h"

#include "analysis/random_tensors.h"
#include "engine/local_experts.h"
#include "engine/survey.h"

namespace longskim {
namespace {

class TrafficCounter final : public OpQueue {
 public:
  TrafficCounter(const TensorTable& table, int64_t depth) : table_(table), depth_(depth) {}

  void submit(const Op& any) override {
    std::visit([&](const auto& op) { count(op); }, any);
  }
  const Traffic& traffic() const { return traffic_; }

 private:
  int64_t bytes_of(const Weight& weight, int64_t rows) const {
    int64_t bytes = 0;
    for (const auto& part : released_tensors(table_.entries[weight.id])) bytes += part.bytes();
    return bytes * rows / weight.rows;
  }

  int64_t bytes_of(const Log& log, int64_t most_rows = INT64_MAX) const {
    return std::min(depth_ / log.stride, most_rows) * log.heads * encoded_bytes(log.format);
  }

  static int64_t bytes_of(const Carry& carry) { return carry.rows * encoded_bytes(carry.format); }

  void count(const ops::Matmul& op) { traffic_.weights += bytes_of(op.weight, op.out.cols); }
  void count(const ops::MatmulTransposed& op) {
    traffic_.weights += bytes_of(op.weight, op.groups * op.depth);
  }
  void count(const ops::ExpertMatmul& op) {
    const int64_t one = bytes_of(op.weights.first, op.weights.first.rows);
    traffic_.weights += op.choices.cols * one;
    traffic_.all_experts += op.weights.count * one;
  }
  void count(const ops::DeltaRule& op) { traffic_.state += 2 * bytes_of(op.state); }
  void count(const ops::Select& op) { traffic_.state += bytes_of(op.keys); }
  void count(const ops::Attend& op) {
    const int64_t most_rows = op.selection ? op.selection.cols : INT64_MAX;
    traffic_.state += bytes_of(op.keys, most_rows) + bytes_of(op.window.ring);
    if (op.values != op.keys) traffic_.state += bytes_of(op.values, most_rows);
  }
  void count(const auto& /*small_op*/) {}

  const TensorTable& table_;
  const int64_t depth_;
  Traffic traffic_;
};

}  // namespace

Traffic decode_traffic(const Model& model, int64_t depth) {
  TrafficCounter counter(model.tensors(), depth);
  LocalExperts experts;
  walk_decoding_step(model, counter, experts);
  return counter.traffic();
}

}  // namespace longskim
