#include "kernels/cuda/graph_cache.h"

#include <algorithm>

namespace longskim::cuda {

bool GraphCache::find(const std::vector<Op>& ops) {
  const auto found = std::ranges::find(entries_, ops, &Entry::ops);
  if (found == entries_.end()) return false;
  entries_.splice(entries_.begin(), entries_, found);
  return true;
}

bool GraphCache::remember(const std::vector<Op>& ops) {
  if (find(ops)) return true;
  size_t total = ops.size();
  for (const Entry& entry : entries_) total += entry.ops.size();
  while (!entries_.empty() && (total > kMostOps || entries_.size() >= kMostLists)) {
    total -= entries_.back().ops.size();
    entries_.pop_back();
  }
  entries_.push_front({ops});
  return false;
}

bool GraphCache::replay(const std::vector<Op>& ops) {
  if (!find(ops) || !entries_.front().graph) return false;
  check(cudaGraphLaunch(entries_.front().graph.get(), stream_), "replaying a graph");
  return true;
}

GraphCache::Graph GraphCache::end_capture() {
  cudaGraph_t graph = nullptr;
  check(cudaStreamEndCapture(stream_, &graph), "recording a graph");
  return Graph(graph);
}

void GraphCache::keep_and_start(const Graph& graph) {
  cudaGraphExec_t ready = nullptr;
  check(cudaGraphInstantiate(&ready, graph.get(), 0), "preparing a graph");
  entries_.front().graph.reset(ready);
  check(cudaGraphLaunch(ready, stream_), "starting a graph");
}

}  // namespace longskim::cuda
