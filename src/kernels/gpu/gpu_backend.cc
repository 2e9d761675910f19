#include "kernels/gpu/gpu_backend.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "kernels/access.h"

namespace longskim::gpu {
namespace {

// Each call to the runtime costs microseconds. So up to this size a transfer is one more op, and a
// whole decoding step is one graph and one wait.
constexpr int64_t kMostStagedBytes = 16 << 10;

ops::Copy copy_of(Address source, Address target, int64_t bytes) {
  return {Tensor::dense(source, Element::kByte, 1, bytes),
          Tensor::dense(target, Element::kByte, 1, bytes)};
}

}  // namespace

GpuBackend::GpuBackend(std::unique_ptr<Device> device, Budget& budget, Budget& host_budget)
    : device_(std::move(device)),
      own_memory_(*device_, /*pinned=*/false, budget),
      pinned_memory_(*device_, /*pinned=*/true, host_budget),
      staging_(pinned_memory_.allocate(kStagingBytes, "copies to a GPU")) {
  for (Pause& pause : pauses_) {
    pause = {device_->make_event(/*timed=*/true), device_->make_event(/*timed=*/true)};
  }
}

const uint8_t* GpuBackend::keep(const void* source, int64_t bytes) {
  const Address copy = weights_.emplace_back(allocate(bytes, "weights"))->address();
  device_->copy(copy, address_of(source), bytes, Lane::kOps);
  return access::pointer(copy);
}

void GpuBackend::place(int32_t weight_id, const StoredMatrix& stored, WeightUse use) {
  StoredMatrix copy = stored;
  if (use != WeightUse::kMatrix) {
    std::vector<float> values(stored.rows * stored.cols);
    widen_vector(stored, use, values.data());
    copy = {Storage::kF32, 1, std::ssize(values), keep(values.data(), 4 * std::ssize(values))};
  } else if (stored.values) {
    const int64_t value_bytes = storage_bytes(stored.storage, stored.rows * stored.cols);
    copy.values = keep(stored.values, value_bytes);
    if (stored.scales) copy.scales = keep(stored.scales, stored_bytes(stored) - value_bytes);
  }
  device_->bind(weight_id, copy);
}

void GpuBackend::reserve_workspace(int64_t bytes) {
  if (bytes <= workspace_bytes_) return;
  workspace_ = {};
  workspace_ = allocate(bytes, "scratch");
  device_->set_workspace(workspace_->address(), workspace_bytes_ = bytes);
}

// Addresses start again at each wait, so steps that are alike have the same ops.
Address GpuBackend::stage(int64_t bytes) {
  if (staged_bytes_ + bytes > kStagingBytes) wait();
  const Address staged = staging_->address() + staged_bytes_;
  staged_bytes_ += round_up(bytes, Buffer::kAlignment);
  return staged;
}

void GpuBackend::upload(Address target, std::span<const std::byte> bytes) {
  const int64_t size = std::ssize(bytes);
  if (size > kMostStagedBytes) {
    device_->copy(target, address_of(bytes.data()), size, Lane::kOps);
    if (pinned_memory_.holds(target)) wait();  // only a copy to the GPU reads its source at once
  } else if (size > 0) {
    const Address staged = stage(size);
    std::ranges::copy(bytes, access::pointer<std::byte>(staged));
    submit(copy_of(staged, target, size));
  }
}

void GpuBackend::download(Address source, std::span<std::byte> bytes) {
  const int64_t size = std::ssize(bytes);
  if (size > kMostStagedBytes) {
    device_->copy(address_of(bytes.data()), source, size, Lane::kOps);
    return wait();
  }
  const Address staged = stage(size);
  submit(copy_of(source, staged, size));
  wait();
  std::copy_n(access::pointer<std::byte>(staged), size, bytes.begin());
}

void GpuBackend::wait() {
  device_->wait();
  staged_bytes_ = 0;
}

void GpuBackend::count(Pause& pause) {
  if (std::exchange(pause.counted, true)) return;
  paused_seconds_ += pause.end->seconds_since(*pause.begin);
}

void GpuBackend::begin_waiting_for_experts() {
  flush();
  count(pauses_[next_pause_]);
  device_->record(*pauses_[next_pause_].begin, Lane::kOps);
}

void GpuBackend::end_waiting_for_experts() {
  device_->record(*pauses_[next_pause_].end, Lane::kOps);
  pauses_[next_pause_].counted = false;
  next_pause_ = (next_pause_ + 1) % pauses_.size();
}

StageTimes GpuBackend::take_stage_times() {
  StageTimes times = device_->take_stage_times();
  for (Pause& pause : pauses_) count(pause);
  times[Stage::kExperts] += std::exchange(paused_seconds_, 0);
  return times;
}

}  // namespace longskim::gpu
