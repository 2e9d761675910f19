// Holds one GPU's ops until they are needed, and then starts them together.
#pragma once

#include "kernels/cuda/blas.h"
#include "kernels/cuda/graph_cache.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/schedule.h"

namespace longskim::cuda {

class OpQueue {
 public:
  // The stream's device must be the current one, now and in every call.
  OpQueue(const Target& target, cudaStream_t stream);

  // These two flush first, and forget every graph.
  void bind(int32_t weight_id, const StoredMatrix& matrix);
  void set_workspace(Address address, int64_t bytes);

  int64_t workspace_bytes(const Op& op) const;

  void submit(const Op& op) { held_.push_back(op); }
  void flush();

  // Waits for the stream.
  StageTimes take_stage_times();

 private:
  // Nanoseconds, by stage. Kernels subtract the time as a stage begins, and add it as it ends.
  using Clocks = unsigned long long[kStageNames.size()];

  // In the GPU's memory.
  unsigned long long* clocks() const { return static_cast<unsigned long long*>(clocks_.get()); }
  Context context(Stage stage, Address workspace);
  void upload_weight_table();
  void clear_counts();

  // Returns whether all the ops are small ones, made of our own kernels.
  bool record(const std::vector<Op>& ops);
  bool record(const Op& op);
  void start_recorded(bool overlapped);

  const Target target_;
  cudaStream_t stream_;
  Blas blas_;
  std::vector<StoredMatrix> weights_;
  Owned<void*, cudaFree> device_weights_, clocks_, begun_wave_;
  Address workspace_ = Address::kNull;
  int64_t workspace_size_ = 0;
  int64_t workspace_used_ = 0;  // by the ops being recorded

  std::vector<Op> held_, flushed_;
  Launches launches_;
  Schedule schedule_;
  GraphCache graphs_;
};

}  // namespace longskim::cuda
