// A back end as unhelpful as the interface allows, around one that does the work: nothing happens
// until a download or a wait, and new memory is full of NaN.
#pragma once

#include <functional>

#include "kernels/backend.h"

namespace longskim {

class DeferringBackend : public Backend {
 public:
  explicit DeferringBackend(std::unique_ptr<Backend> worker) : worker_(std::move(worker)) {}

  std::string description() const override { return worker_->description() + ", deferred"; }

  std::unique_ptr<Allocation> allocate(int64_t bytes, std::string_view purpose) override {
    auto allocation = std::make_unique<Deferred>(*this, worker_->allocate(bytes, purpose));
    worker_->upload(allocation->address(), std::vector<std::byte>(bytes, std::byte{0xFF}));
    return allocation;
  }

  void place(int32_t weight_id, const StoredMatrix& stored, WeightUse use) override {
    worker_->place(weight_id, stored, use);
  }
  int64_t workspace_bytes(const Op& op) const override { return worker_->workspace_bytes(op); }
  void reserve_workspace(int64_t bytes) override { worker_->reserve_workspace(bytes); }
  StageTimes take_stage_times() override { return worker_->take_stage_times(); }

  void submit(const Op& op) override {
    queue_.emplace_back([this, op] { worker_->submit(op); });
  }

  void upload(Address target, std::span<const std::byte> bytes) override {
    queue_.emplace_back([this, target, copy = std::vector(bytes.begin(), bytes.end())] {
      worker_->upload(target, copy);
    });
  }

  void download(Address source, std::span<std::byte> bytes) override {
    wait();
    worker_->download(source, bytes);
  }

  void wait() override {
    for (const auto& task : queue_) task();
    queue_.clear();
  }

 private:
  // Its release takes a turn in the queue too.
  class Deferred final : public Allocation {
   public:
    Deferred(DeferringBackend& backend, std::shared_ptr<Allocation> memory)
        : backend_(backend), memory_(std::move(memory)) {}
    ~Deferred() override {
      backend_.queue_.emplace_back([held = memory_] {});
    }

    Address address() const override { return memory_->address(); }

   private:
    DeferringBackend& backend_;
    std::shared_ptr<Allocation> memory_;
  };

  std::unique_ptr<Backend> worker_;
  std::vector<std::function<void()>> queue_;
};

}  // namespace longskim
