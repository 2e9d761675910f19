// What the host code of an op sees: the GPU, the weights, its workspace, and a list of launches.
#pragma once

#include <cstring>
#include <span>
#include <vector>

#include "base/arithmetic.h"
#include "base/stage_timer.h"
#include "base/stored_matrix.h"
#include "kernels/access.h"
#include "kernels/cuda/runtime.h"
#include "kernels/precision.h"

namespace longskim::cuda {

// All that may decide an op's kernels and workspace, besides the op itself and its weights.
struct Target {
  Precision precision;
  int multiprocessors;
  int code;     // the architecture that the loaded kernels were compiled for, as in 90
  bool hopper;  // whether they have sm_90a's own instructions

  bool fast() const { return precision == Precision::kFast; }
};

// Hands out the parts of an op's workspace. With no memory behind it, it only adds them up.
class Workspace {
 public:
  static constexpr int64_t kAlignment = 256;

  Workspace() = default;
  explicit Workspace(Address start) : start_(start) {}

  template <class T>
  T* take(int64_t count) {
    T* part = access::pointer<T>(start_ + used_);
    used_ += round_up(count * int64_t{sizeof(T)}, kAlignment);
    return part;
  }
  int64_t used() const { return used_; }

 private:
  Address start_ = Address::kNull;
  int64_t used_ = 0;
};

// A kernel's place among the others, which the queue decides. launch.cuh acts on it.
struct Turn {
  bool early = false;  // whether it may be started while those before still run

  // The first kernel of a wave waits for all before it. It then sets *begun_wave to `wave`, unless
  // that is null, and the others wait for that.
  bool leads = true;
  int wave = 0;
  int* begun_wave = nullptr;

  unsigned long long* ended_stage = nullptr;  // counters of nanoseconds, if the stage changes here
  unsigned long long* begun_stage = nullptr;
};

// Kernels and library calls, recorded so that they can be started later and in another order.
class Launches {
 public:
  struct Entry {
    Stage stage;
    bool is_kernel;
    void (*start)(const std::byte* call, cudaStream_t stream, const Turn& turn);
    size_t offset;
  };

  template <class Call>
  void add(Stage stage, bool is_kernel, const Call& call) {
    static_assert(std::is_trivially_copyable_v<Call> && alignof(Call) <= alignof(max_align_t));
    const auto start = [](const std::byte* copy, cudaStream_t stream, const Turn& turn) {
      (*reinterpret_cast<const Call*>(copy))(stream, turn);
    };
    entries_.push_back({stage, is_kernel, start, calls_.size()});
    calls_.resize(calls_.size() + round_up(sizeof call, alignof(max_align_t)));
    std::memcpy(&calls_[entries_.back().offset], &call, sizeof call);
  }

  const std::vector<Entry>& entries() const { return entries_; }
  void start(const Entry& entry, cudaStream_t stream, const Turn& turn) const {
    entry.start(&calls_[entry.offset], stream, turn);
  }
  void clear() {
    entries_.clear();
    calls_.clear();
  }

 private:
  std::vector<Entry> entries_;
  std::vector<std::byte> calls_;
};

class Blas;

struct Context {
  const Target& target;
  std::span<const StoredMatrix> weights;  // by id; the table is on the host, the values are not
  const StoredMatrix* device_weights;     // the same table, for kernels that pick an expert
  Blas& blas;
  Launches& launches;
  Stage stage;          // where the time of the next launch goes
  Workspace workspace;  // uninitialised

  const StoredMatrix& matrix(const Weight& weight) const { return weights[weight.id]; }

  // Null for an absent weight.
  const float* vector(const Weight& weight) const {
    return weight ? reinterpret_cast<const float*>(matrix(weight).values) : nullptr;
  }

  // Queues call(stream), after everything before it. It must capture by value.
  template <class Call>
  void call_library(const Call& call) {
    launches.add(stage, false, [call](cudaStream_t stream, const Turn& /*turn*/) { call(stream); });
  }
};

}  // namespace longskim::cuda
