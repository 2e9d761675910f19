// Holds one GPU's ops until they are needed, and then starts them together.
#pragma once

#include "kernels/cuda/blas.h"
#include "kernels/cuda/kernels.h"

namespace longskim::cuda {

class OpQueue {
 public:
  // The stream's device must be the current one, now and in every call.
  OpQueue(const Target& target, cudaStream_t stream);

  // These two flush first.
  void bind(int32_t weight_id, const StoredMatrix& matrix);
  void set_workspace(Address address, int64_t bytes);

  int64_t workspace_bytes(const Op& op) const;

  void submit(const Op& op) { held_.push_back(op); }
  void flush();

  // Waits for the stream.
  StageTimes take_stage_times();

 private:
  const Target target_;
  cudaStream_t stream_;
  Blas blas_;
  std::vector<StoredMatrix> weights_;
  Owned<void*, cudaFree> device_weights_, counters_;
  Address workspace_ = Address::kNull;
  std::vector<Op> held_;
  Launches launches_;
};

}  // namespace longskim::cuda
