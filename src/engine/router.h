// Sends a step's ops to where their layer and state have been placed.
#pragma once

#include <functional>

#include "engine/host_tables.h"
#include "layers/hooks.h"
#include "state/division.h"

namespace longskim {

class Checkpoint;
class StreamedWeights;

// Where the parts of a model are. By default, all in one place.
struct Route {
  explicit Route(const StateLayout& layout) : state(layout) {}

  StateDivision state;
  std::vector<int> gpu_of_layer;
  bool overlaps_ops = false;        // whether independent ones may run side by side
  ExpertRunner* experts = nullptr;  // unless all are with their layers
  HostTables* host_tables = nullptr;
  StreamedWeights* streamed = nullptr;     // if weights are read from the disk as they are needed
  const Checkpoint* checkpoint = nullptr;  // whose files are checked after each step
};

// Called before each layer of a step. It may throw, to abandon the step.
using BeforeLayer = std::function<void(int layer)>;

class OpRouter final : public OpQueue {
 public:
  // A batch's chunks are described once for each part of the state, `part_pitch` bytes apart.
  OpRouter(Backend& backend, const Route& route, int64_t part_pitch)
      : backend_(backend), route_(route), part_pitch_(part_pitch) {}

  void submit(const Op& op) override;
  void begin_layer(int layer, const Tensor& live) override;

  // Null for none.
  void call_before_layers(const BeforeLayer* call) { before_layer_ = call; }

 private:
  const BeforeLayer* before_layer_ = nullptr;
  Backend& backend_;
  const Route& route_;
  const int64_t part_pitch_;
};

}  // namespace longskim
