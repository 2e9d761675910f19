#include "cuda/emulator/streams.h"

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "cuda/emulator/devices.h"

namespace longskim::emulator {
namespace {

class Queue;

// Reached when a queue has done so many steps.
struct Point {
  std::shared_ptr<Queue> queue;
  uint64_t steps = 0;

  bool reached() const;
  void reach() const;
};

class Queue : public std::enable_shared_from_this<Queue> {
 public:
  explicit Queue(int device) : device_(device) {}

  int device() const { return device_; }
  uint64_t done() const { return done_; }
  Point end() { return {shared_from_this(), done_ + steps_.size()}; }
  void add(Point awaited, Work work) { steps_.push_back({std::move(awaited), std::move(work)}); }

  void step() {
    if (const Point awaited = steps_.front().awaited; !awaited.reached()) {
      waiting_ = true;
      awaited.reach();
      if (toss_coin()) awaited.queue->run_ahead();
      waiting_ = false;
    }
    if (steps_.front().work) steps_.front().work();
    steps_.pop_front();
    ++done_;
  }

 private:
  struct Step {
    Point awaited;
    Work work;
  };

  void run_ahead() {
    while (!waiting_ && !steps_.empty() && steps_.front().awaited.reached()) step();
  }

  const int device_;
  std::deque<Step> steps_;
  uint64_t done_ = 0;
  bool waiting_ = false;
};

bool Point::reached() const { return !queue || queue->done() >= steps; }

void Point::reach() const {
  while (!reached()) queue->step();
}

// A queue outlives its stream until its work is done.
auto& queues = *new std::vector<std::shared_ptr<Queue>>;

thread_local int open_captures = 0;

}  // namespace
}  // namespace longskim::emulator

using namespace longskim::emulator;

struct CUstream_st {
  std::shared_ptr<Queue> queue;
  std::optional<std::vector<Work>> captured;
};

struct CUevent_st {
  int device;
  Point point;
};

struct CUgraph_st {
  std::vector<Work> work;
};

struct CUgraphExec_st {
  std::shared_ptr<const std::vector<Work>> work;
};

namespace longskim::emulator {

namespace {

cudaError_t add_work(cudaStream_t stream, unsigned reachable_devices, Work work) {
  const RuntimeLock lock;
  if (!stream) return refuse(cudaErrorInvalidResourceHandle);  // the default one is not emulated
  Work guarded = [reachable_devices, run = std::move(work)] {
    expose_memory(reachable_devices);
    run();
  };
  if (stream->captured) {
    stream->captured->push_back(std::move(guarded));
  } else {
    stream->queue->add({}, std::move(guarded));
  }
  return cudaSuccess;
}

}  // namespace

cudaError_t enqueue(cudaStream_t stream, Work work) {
  return add_work(stream, ~0u, std::move(work));
}

cudaError_t enqueue_kernel(cudaStream_t stream, Work work) {
  if (stream && stream->queue->device() != current_device()) {
    return refuse(cudaErrorInvalidResourceHandle);
  }
  return add_work(stream, 1u << current_device(), std::move(work));
}

bool is_capturing(cudaStream_t stream) { return stream && stream->captured; }

bool this_thread_captures() { return open_captures > 0; }

void finish_device(int device) {
  const RuntimeLock lock;
  for (const auto& queue : queues) {
    if (queue->device() == device) queue->end().reach();
  }
  std::erase_if(queues, [&](const auto& queue) {
    return queue->device() == device && queue.use_count() == 1;
  });
}

}  // namespace longskim::emulator

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  const RuntimeLock lock;
  *stream = new CUstream_st{queues.emplace_back(std::make_shared<Queue>(current_device()))};
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const RuntimeLock lock;
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const RuntimeLock lock;
  if (stream->captured) return refuse(cudaErrorStreamCaptureUnsupported);
  stream->queue->end().reach();
  return cudaSuccess;
}

// Events inside graphs are not emulated.
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  const RuntimeLock lock;
  if (stream->captured) return refuse(cudaErrorStreamCaptureUnsupported);
  stream->queue->add(event->point, {});
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new CUevent_st{current_device()};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  const RuntimeLock lock;
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const RuntimeLock lock;
  if (stream->captured) return refuse(cudaErrorStreamCaptureUnsupported);
  if (event->device != stream->queue->device()) return refuse(cudaErrorInvalidResourceHandle);
  event->point = stream->queue->end();
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const RuntimeLock lock;
  event->point.reach();
  return cudaSuccess;
}

// No time passes on these GPUs.
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const RuntimeLock lock;
  if (!start->point.queue || !end->point.queue) return refuse(cudaErrorInvalidResourceHandle);
  if (!start->point.reached() || !end->point.reached()) return refuse(cudaErrorNotReady);
  *milliseconds = 0;
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  const RuntimeLock lock;
  if (stream->captured) return refuse(cudaErrorIllegalState);
  stream->captured.emplace();
  ++open_captures;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const RuntimeLock lock;
  if (!stream->captured) return refuse(cudaErrorIllegalState);
  *graph = new CUgraph_st{std::move(*stream->captured)};
  stream->captured.reset();
  --open_captures;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* ready, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  *ready = new CUgraphExec_st{std::make_shared<std::vector<Work>>(graph->work)};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t ready, cudaStream_t stream) {
  return enqueue_kernel(stream, [all = ready->work] {
    for (const Work& work : *all) work();
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t ready) {
  delete ready;
  return cudaSuccess;
}
