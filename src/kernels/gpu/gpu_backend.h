// The back end that runs ops on one GPU.
#pragma once

#include <array>

#include "kernels/gpu/memory.h"

namespace longskim::gpu {

class GpuBackend final : public Backend {
 public:
  // Of pinned memory, through which small uploads and downloads pass.
  static constexpr int64_t kStagingBytes = 256 << 10;

  // Pinned memory draws on `host_budget`. Both budgets must outlive this.
  GpuBackend(std::unique_ptr<Device> device, Budget& budget, Budget& host_budget);

  Device& device() { return *device_; }
  Memory& memory(bool pinned) { return pinned ? pinned_memory_ : own_memory_; }
  bool holds(Address address) const {
    return own_memory_.holds(address) || pinned_memory_.holds(address);
  }

  // The time that the GPU stands idle between these two counts as `experts`.
  void begin_waiting_for_experts();
  void end_waiting_for_experts();

  std::string description() const override { return device_->info().name; }
  void submit(const Op& op) override { device_->submit(op); }
  std::unique_ptr<Allocation> allocate(int64_t bytes, std::string_view purpose) override {
    return own_memory_.allocate(bytes, purpose);
  }
  void place(int32_t weight_id, const StoredMatrix& stored, WeightUse use) override;
  int64_t workspace_bytes(const Op& op) const override { return device_->workspace_bytes(op); }
  void reserve_workspace(int64_t bytes) override;
  void upload(Address target, std::span<const std::byte> bytes) override;
  void download(Address source, std::span<std::byte> bytes) override;
  void wait() override;
  void flush() override { device_->flush(); }
  StageTimes take_stage_times() override;

 private:
  struct Pause {
    std::unique_ptr<Event> begin, end;
    bool counted = true;
  };

  Address stage(int64_t bytes);
  const uint8_t* keep(const void* source, int64_t bytes);
  void count(Pause& pause);

  const std::unique_ptr<Device> device_;
  Memory own_memory_, pinned_memory_;
  const std::unique_ptr<Allocation> staging_;
  int64_t staged_bytes_ = 0;
  std::vector<std::unique_ptr<Allocation>> weights_;
  std::unique_ptr<Allocation> workspace_;
  int64_t workspace_bytes_ = 0;

  std::array<Pause, 8> pauses_;  // a ring, so that a pause is long over when it is read
  size_t next_pause_ = 0;
  double paused_seconds_ = 0;
};

}  // namespace longskim::gpu
