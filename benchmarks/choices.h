// The keys and experts that one run of a step chose, set beside those of a second run.
#pragma once

#include <algorithm>
#include <deque>

#include "engine/engine.h"

namespace longskim {

class ChoiceComparison final : public ChoiceWatcher {
 public:
  struct Tally {
    int64_t chosen = 0;
    int64_t changed = 0;

    double share() const { return static_cast<double>(changed) / std::max<int64_t>(chosen, 1); }
  };

  // With `imposes`, the second run goes on with the first's choices in place of its own.
  explicit ChoiceComparison(bool imposes) : imposes_(imposes) {}

  void run_first(Engine& engine, const Chunk& chunk) { run(engine, chunk, false); }
  void run_second(Engine& engine, const Chunk& chunk) { run(engine, chunk, true); }

  Tally keys, experts;

 private:
  void run(Engine& engine, const Chunk& chunk, bool is_second) {
    backend_ = &engine.backend();
    is_second_ = is_second;
    engine.runner().forward({&chunk, 1}, this);
    engine.runner().commit();
  }

  void on_choice(Choice choice, int /*layer*/, const Tensor& chosen) override {
    for (int64_t row = 0; row < chosen.rows; ++row) {
      const Address address = chosen.row_range(row, 1).address;
      std::vector<int32_t> found(chosen.cols);
      backend_->download(address, std::as_writable_bytes(std::span(found)));
      if (!is_second_) {
        firsts_.push_back(std::move(found));
        continue;
      }
      Tally& tally = choice == Choice::kExperts ? experts : keys;
      std::ranges::sort(found);
      for (const int32_t index : firsts_.front()) {
        tally.chosen += index >= 0;
        tally.changed += !std::ranges::binary_search(found, index);
      }
      if (imposes_) backend_->upload(address, std::as_bytes(std::span(firsts_.front())));
      firsts_.pop_front();
    }
  }

  const bool imposes_;
  Backend* backend_ = nullptr;
  bool is_second_ = false;
  std::deque<std::vector<int32_t>> firsts_;  // a row each, until the second run reaches it
};

}  // namespace longskim
