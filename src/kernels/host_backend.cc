#include "kernels/host_backend.h"

#include <algorithm>
#include <utility>

#include "kernels/op_stage.h"

namespace longskim {
namespace {

class HostAllocation final : public Allocation {
 public:
  explicit HostAllocation(Buffer buffer) : buffer_(std::move(buffer)) {}

  Address address() const override {
    return static_cast<Address>(reinterpret_cast<uintptr_t>(buffer_.data()));
  }

 private:
  Buffer buffer_;
};

}  // namespace

void HostBackend::submit(const Op& op) {
  const Stopwatch watch;
  const double fused_share = run(op);
  const double seconds = watch.seconds();
  times_[stage_of(op)] += seconds * (1 - fused_share);
  times_[is<ops::Select>(op) ? Stage::kSelect : Stage::kGather] += seconds * fused_share;
}

std::unique_ptr<Allocation> HostBackend::allocate(int64_t bytes, std::string_view purpose) {
  return std::make_unique<HostAllocation>(Buffer(budget_, bytes, purpose));
}

void HostBackend::place(int32_t weight_id, const StoredMatrix& stored, WeightUse use) {
  if (weight_id >= std::ssize(context_.weights)) context_.weights.resize(weight_id + 1);
  if (use == WeightUse::kMatrix) {
    context_.weights[weight_id] = stored;
    return;
  }
  const int64_t count = stored.rows * stored.cols;
  const Buffer& copy = widened_vectors_.emplace_back(budget_, 4 * count, "weights");
  widen_vector(stored, use, copy.data<float>());
  context_.weights[weight_id] = {Storage::kF32, 1, count, copy.data()};
}

void HostBackend::reserve_workspace(int64_t bytes) {
  if (bytes <= workspace_.bytes()) return;
  workspace_ = {};
  workspace_ = Buffer(budget_, bytes, "scratch");
}

void HostBackend::upload(Address target, std::span<const std::byte> bytes) {
  std::ranges::copy(bytes, host::pointer<std::byte>(target));
}

void HostBackend::download(Address source, std::span<std::byte> bytes) {
  std::copy_n(host::pointer<std::byte>(source), bytes.size(), bytes.begin());
}

StageTimes HostBackend::take_stage_times() { return std::exchange(times_, {}); }

}  // namespace longskim
