// Takes ops without running them, and finds the workspace that they would need.
#pragma once

#include <algorithm>

#include "kernels/backend.h"

namespace longskim {

class Rehearsal final : public OpQueue {
 public:
  explicit Rehearsal(const Backend& backend) : backend_(backend) {}

  void submit(const Op& op) override {
    workspace_ = std::max(workspace_, backend_.workspace_bytes(op));
  }
  int64_t workspace() const { return workspace_; }

 private:
  const Backend& backend_;
  int64_t workspace_ = 0;
};

}  // namespace longskim
