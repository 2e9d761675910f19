// Runs routed experts of which a GPU holds only some. For a few tokens the CPU runs the others,
// while the GPU goes on with its own and with the shared expert. For many tokens it is quicker to
// stream the others to the GPU.
#pragma once

#include "engine/placement.h"
#include "kernels/gpu/expert_stream.h"
#include "kernels/gpu/gpu_group.h"

namespace longskim {

class SplitExperts final : public ExpertRunner {
 public:
  // What streams to each GPU, if anything does.
  using Streams = std::vector<std::unique_ptr<gpu::ExpertStream>>;

  // `weights` is by id. The GPUs must outlive this.
  SplitExperts(const Placement& placement, std::span<const StoredMatrix> weights,
               gpu::GpuGroup& gpus, Streams streams, std::unique_ptr<Backend> cpu, int threads,
               int64_t most_rows);

  void start(Step& step, const ExpertWeights& weights, const Tensor& x,
             const Tensor& choices) override;
  Tensor finish(Step& step) override;

 private:
  struct Layer : Placement::Experts {
    int64_t most_cpu_rows;
  };

  // The CPU's share of the layer in progress, in memory that both sides can reach.
  struct Job {
    const Layer* layer;
    Arena arena;
    Tensor x, choices, out;

    Job(const Layer& own, Arena memory, int64_t rows);
  };

  void run_on_cpu(Job& job, OpQueue& queue);

  gpu::GpuGroup& gpus_;
  const Streams streams_;
  const std::unique_ptr<Backend> cpu_;
  std::map<int32_t, Layer> layers_;  // by the id of the first gate
  std::vector<std::unique_ptr<gpu::Event>> inputs_arrived_;
  std::unique_ptr<Allocation> pinned_;
  int64_t pinned_bytes_ = 0;
  std::optional<Job> job_;
  Tensor out_;
};

}  // namespace longskim
