// CUDA graphs of the lists of ops that keep coming back. Positions, page tables and choices travel
// in tensors, so every decoding step of one batch shape is the same list.
#pragma once

#include <list>
#include <vector>

#include "kernels/cuda/runtime.h"
#include "kernels/ops.h"

namespace longskim::cuda {

class GraphCache {
 public:
  explicit GraphCache(cudaStream_t stream) : stream_(stream) {}

  // Starts the graph of these ops, if there is one.
  bool replay(const std::vector<Op>& ops);

  // Runs what start() puts on the stream. The second time that it sees the ops, it keeps a graph.
  template <class Start>
  void run(const std::vector<Op>& ops, const Start& start) {
    if (!remember(ops)) return start();
    check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal), "recording a graph");
    try {
      start();
    } catch (...) {
      end_capture();
      throw;
    }
    keep_and_start(end_capture());
  }

  void clear() { entries_.clear(); }

 private:
  // Where experts run on the CPU, a step is a few lists for each layer.
  static constexpr size_t kMostOps = 100'000;
  static constexpr size_t kMostLists = 1024;

  using Graph = Owned<cudaGraph_t, cudaGraphDestroy>;

  struct Entry {
    std::vector<Op> ops;
    Owned<cudaGraphExec_t, cudaGraphExecDestroy> graph;
  };

  // Both leave the ops' entry in front, and return whether there was one already.
  bool find(const std::vector<Op>& ops);
  bool remember(const std::vector<Op>& ops);

  Graph end_capture();
  void keep_and_start(const Graph& graph);

  cudaStream_t stream_;
  std::list<Entry> entries_;  // latest first
};

}  // namespace longskim::cuda
