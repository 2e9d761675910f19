// The two ends of a layer's exchange. Every chosen expert's row comes back to rank 0 as it is, and
// the layer sums the rows in id order. So the result does not depend on who computed which.
#pragma once

#include <map>

#include "cluster/messages.h"
#include "cluster/shares.h"
#include "layers/step.h"

namespace longskim::cluster {

struct ExpertLayer {
  int64_t width() const { return weights.gate.first.cols; }

  ExpertWeights weights;
  int64_t chosen;  // for each token
};

// Rank 0's end. Its own experts, and the shared one, run while the other ranks work.
class RemoteExperts final : public ExpertRunner {
 public:
  // The size of the buffer that a step of so many rows needs. Throws BadInput past MPI's limit.
  static int64_t buffer_bytes(std::span<const ExpertLayer> layers, int64_t most_rows, int ranks);

  // `own` runs on the back end, and passes over experts that it lacks. The references must outlive
  // this.
  RemoteExperts(Ranks& ranks, std::span<const ExpertLayer> layers, std::vector<LayerShares> shares,
                int64_t most_rows, Buffer buffer, Backend& backend, ExpertRunner& own);
  ~RemoteExperts() override;

  void start(Step& step, const ExpertWeights& weights, const Tensor& x,
             const Tensor& choices) override;
  Tensor finish(Step& step) override;

  // Waiting for a rank that is still computing counts as `experts`, and the rest as `exchange`.
  StageTimes take_stage_times();
  int64_t exchanged_bytes() const { return exchanged_bytes_; }

 private:
  int64_t pack_task(Order& order, std::span<const std::pair<int32_t, int32_t>> choices,
                    const Tensor& x, int32_t* task);
  void receive_results();

  Ranks& ranks_;
  Backend& backend_;
  ExpertRunner& own_;
  const std::vector<LayerShares> shares_;
  std::map<int32_t, int32_t> layer_of_gate_;  // by the id of its first
  const Buffer buffer_;                       // the tasks, and then the results
  StageTimes times_;
  int64_t exchanged_bytes_ = 0;

  // The layer in progress.
  std::vector<std::pair<int32_t, int32_t>> remote_;  // an expert, and token × k + j; sorted
  std::vector<int32_t> slot_of_token_;               // its row in the task being packed
  std::vector<Order> orders_;                        // from rank 1 on
  std::vector<int> order_sizes_, task_sizes_, result_sizes_;
  int64_t chosen_ = 0;
  bool results_are_due_ = false;
  Stopwatch since_sent_;
};

// The end of any other rank.
class ExpertWorker {
 public:
  // Takes all the memory that steps of so many rows need. The references must outlive this.
  ExpertWorker(Ranks& ranks, std::vector<ExpertLayer> layers, int64_t most_rows, Backend& backend,
               Budget& budget, ExpertRunner& own);

  // Receives the task that follows the order, and computes its result.
  void run(const Order& order);
  void send_result();

 private:
  Tensor queue_piece(OpQueue& queue, Arena& arena, const ExpertLayer& layer, const Tensor& x,
                     const Tensor& experts, const Tensor& tokens);

  Ranks& ranks_;
  const std::vector<ExpertLayer> layers_;
  Backend& backend_;
  ExpertRunner& own_;
  Buffer buffer_;  // the task, and then the result
  std::span<int32_t> result_;
  std::unique_ptr<Allocation> task_, scratch_;
  int64_t scratch_bytes_ = 0;
};

}  // namespace longskim::cluster
