// A back end that passes its work on to another, which has just one place. To be derived from.
#pragma once

#include "kernels/backend.h"

namespace longskim {

class ForwardingBackend : public Backend {
 public:
  // `next` must outlive this.
  explicit ForwardingBackend(Backend& next) : next_(next) {}

  void submit(const Op& op) override { next_.submit(op); }
  std::string description() const override { return next_.description(); }
  std::unique_ptr<Allocation> allocate(int64_t bytes, std::string_view purpose) override {
    return next_.allocate(bytes, purpose);
  }
  void place(int32_t weight_id, const StoredMatrix& stored, WeightUse use) override {
    next_.place(weight_id, stored, use);
  }
  int64_t workspace_bytes(const Op& op) const override { return next_.workspace_bytes(op); }
  void reserve_workspace(int64_t bytes) override { next_.reserve_workspace(bytes); }
  void upload(Address target, std::span<const std::byte> bytes) override {
    next_.upload(target, bytes);
  }
  void download(Address source, std::span<std::byte> bytes) override {
    next_.download(source, bytes);
  }
  void wait() override { next_.wait(); }
  void rest() override { next_.rest(); }
  bool uploads_in_parallel() const override { return next_.uploads_in_parallel(); }
  StageTimes take_stage_times() override { return next_.take_stage_times(); }

 protected:
  Backend& next_;
};

}  // namespace longskim
