#include "kernels/cuda/op_queue.h"

#include "kernels/op_stage.h"

namespace longskim::cuda {

OpQueue::OpQueue(const Target& target, cudaStream_t stream) : target_(target), stream_(stream) {
  void* counters = nullptr;
  check(cudaMalloc(&counters, 4 * Context::kCounters), "allocating counters");
  counters_.reset(counters);
  check(cudaMemsetAsync(counters, 0, 4 * Context::kCounters, stream), "clearing counters");
}

void OpQueue::bind(int32_t weight_id, const StoredMatrix& matrix) {
  flush();
  if (weight_id >= std::ssize(weights_)) weights_.resize(weight_id + 1);
  weights_[weight_id] = matrix;
  device_weights_.reset();
}

void OpQueue::set_workspace(Address address, int64_t /*bytes*/) {
  flush();
  workspace_ = address;
}

int64_t OpQueue::workspace_bytes(const Op& any) const {
  return std::visit(
      [&](const auto& op) -> int64_t {
        if constexpr (requires { cuda::workspace_bytes(op, target_); }) {
          return cuda::workspace_bytes(op, target_);
        }
        return 0;
      },
      any);
}

void OpQueue::flush() {
  if (held_.empty()) return;
  if (!device_weights_ && !weights_.empty()) {
    const size_t bytes = weights_.size() * sizeof(StoredMatrix);
    void* table = nullptr;
    check(cudaMalloc(&table, bytes), "allocating the table of weights");
    device_weights_.reset(table);
    check(cudaMemcpyAsync(table, weights_.data(), bytes, cudaMemcpyDefault, stream_), "copying");
  }
  launches_.clear();
  for (const Op& any : held_) {
    Context context{target_,
                    weights_,
                    static_cast<const StoredMatrix*>(device_weights_.get()),
                    blas_,
                    launches_,
                    stage_of(any),
                    Workspace(workspace_),
                    static_cast<unsigned*>(counters_.get())};
    std::visit(
        [&](const auto& op) {
          if constexpr (requires { run(op, context); }) {
            run(op, context);
          } else {
            run_small(any, context);
          }
        },
        any);
    LONGSKIM_CHECK(context.workspace.used() <= workspace_bytes(any));
  }
  held_.clear();
  for (const auto& entry : launches_.entries()) launches_.start(entry, stream_, {});
}

StageTimes OpQueue::take_stage_times() { return {}; }

}  // namespace longskim::cuda
