// What runs ops and owns the memory that they work on.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/budget.h"
#include "base/error.h"
#include "base/stage_timer.h"
#include "base/stored_matrix.h"
#include "kernels/ops.h"
#include "kernels/precision.h"

namespace longskim {

// Ops take effect in the order of submission, but perhaps later than the call.
class OpQueue {
 public:
  virtual ~OpQueue() = default;
  virtual void submit(const Op& op) = 0;

  // The ops that follow belong to this layer. Of the scratch memory, they read only `live`.
  virtual void begin_layer(int /*layer*/, const Tensor& /*live*/) {}
};

// Uninitialised memory of a back end. It may be released while ops that use it are still queued.
class Allocation {
 public:
  virtual ~Allocation() = default;
  virtual Address address() const = 0;
};

// Where a back end with GPUs keeps an allocation. Other back ends have just one place.
struct Place {
  // Every GPU has a copy. An upload goes to all, and ops use that of the GPU whose turn it is.
  static constexpr int kEveryGpu = -1;

  int gpu = 0;
  bool pinned = false;  // in host memory, which that GPU reaches across the bus

  bool operator==(const Place&) const = default;
};

// How ops will read a weight.
enum class WeightUse {
  kMatrix,            // as stored
  kVector,            // as float32
  kTransposedVector,  // as float32, [cols, rows]
};

// What it takes in host memory: mapped if it is used as stored, and otherwise a copy.
inline int64_t resident_bytes(const StoredMatrix& stored, WeightUse use) {
  return use == WeightUse::kMatrix ? stored_bytes(stored) : 4 * stored.rows * stored.cols;
}

// The values of a weight that is not used as stored.
void widen_vector(const StoredMatrix& stored, WeightUse use, float* out);

class Backend : public OpQueue {
 public:
  virtual std::string description() const = 0;

  virtual std::unique_ptr<Allocation> allocate(int64_t bytes, std::string_view purpose) = 0;
  virtual std::unique_ptr<Allocation> allocate_at(Place /*place*/, int64_t bytes,
                                                  std::string_view purpose) {
    return allocate(bytes, purpose);
  }

  // Binds a handle to its bytes, which stay mapped as long as the back end lives.
  virtual void place(int32_t weight_id, const StoredMatrix& stored, WeightUse use) = 0;

  // Ops allocate nothing. Their temporary memory is one workspace, sized beforehand for the
  // largest. The need never rises when rows are taken away, and does not depend on depth.
  virtual int64_t workspace_bytes(const Op& op) const = 0;
  virtual void reserve_workspace(int64_t bytes) = 0;

  // Both take their turn in the queue. `bytes` is free again on return, so download() waits.
  virtual void upload(Address target, std::span<const std::byte> bytes) = 0;
  virtual void download(Address source, std::span<std::byte> bytes) = 0;
  virtual void wait() = 0;

  // Whether other threads may upload too, at the same time.
  virtual bool uploads_in_parallel() const { return false; }

  // Starts what is queued. A GPU replays the ops between two such calls if it has seen them before.
  virtual void flush() {}

  // No op will come for a while, so threads need not spin. What serves a disk may want their cores:
  // a hypervisor, decryption, or a file system's checksums.
  virtual void rest() {}

  // Makes it a GPU's turn, and brings its copy of `live`, which may be absent, up to date.
  virtual void hand_over(int /*gpu*/, const Tensor& /*live*/) {}

  // Of the ops finished since the last call.
  virtual StageTimes take_stage_times() = 0;
};

// The sets of kernels that this processor can run, fastest first. The last is "reference".
std::vector<std::string> available_kernels();

// `kernels` is one of those names, "auto", or "cuda" for the first GPU. The budget must outlive
// the back end.
std::unique_ptr<Backend> make_backend(std::string_view kernels, Precision precision, int threads,
                                      Budget& budget);

}  // namespace longskim
