// One forward call, as layers see it: the batch, scratch memory, and the queue that ops go to.
#pragma once

#include <vector>

#include "kernels/backend.h"
#include "layers/arena.h"
#include "layers/hooks.h"

namespace longskim {

// The tentative chunks of a step, which come first in it. They leave their carries alone. Instead
// the updates are kept here, with copies of their inputs, to be run on the rows that are committed.
struct Tentative {
  Batch batch;
  Arena inputs;
  std::vector<Op> updates;
};

// Of the input of a product.
enum class Rounding { kInFast, kNever };

// Of scratch memory. Ops that share it cannot run side by side, even if they need nothing of each
// other.
enum class Reuse { kAtOnce, kAfterOutermostScope };

class Step {
 public:
  // Gives back the scratch tensors taken during its life, or leaves that to an outer one.
  class Scope {
   public:
    explicit Scope(Step& step) : step_(step), used_(step.scratch_.used()) { ++step.open_scopes_; }
    ~Scope() {
      if (--step_.open_scopes_ == 0 || step_.reuse_ == Reuse::kAtOnce) {
        step_.scratch_.release_to(used_);
      }
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Step& step_;
    int64_t used_;
  };

  Step(OpQueue& queue, Arena& scratch, const Batch& batch, Tentative& tentative,
       ExpertRunner& experts, ChoiceWatcher* watcher, Reuse reuse = Reuse::kAtOnce)
      : queue_(queue),
        scratch_(scratch),
        batch_(batch),
        after_shedding_(batch),
        tentative_(tentative),
        experts_(experts),
        watcher_(watcher),
        reuse_(reuse) {}

  const Batch& batch() const { return batch_; }
  ExpertRunner& experts() const { return experts_; }

  Tensor tensor(int64_t rows, int64_t cols, Element element = Element::kF32) {
    return scratch_.take(element, rows, cols);
  }

  void run(const Op& op) { queue_.submit(op); }

  // A model calls it before each layer. The step may move to another GPU there.
  void begin_layer(int layer) {
    layer_ = layer;
    queue_.begin_layer(layer, scratch_.taken());
  }

  // The first chunks of the batch, if the others lie before a tail.
  void keep_when_shedding(const Batch& first_chunks) { after_shedding_ = first_chunks; }

  // A model with a tail calls it before its upper layers. Returns how many rows go on.
  int64_t shed() {
    batch_ = after_shedding_;
    return batch_.chunk_of_row.rows;
  }

  Tensor lookup(const Weight& table, const Tensor& ids);
  Tensor project(const Weight& weight, const Tensor& x, Rounding rounding = Rounding::kInFast);

  // The ring followed by this step's rows, which are rounded to the ring's format.
  History history(const Carry& ring, const Tensor& x);

  // For each row, the one before it in such a history.
  Tensor previous(const History& history);

  // The ops that write carries. They go through these, never through run().
  void update(const ops::Remember& op);
  void update(const ops::DeltaRule& op);

  // The ops that a watcher sees. These too go around run().
  void select(int layer, ops::Select op);
  void attend(const ops::Attend& op);

  void announce(Choice choice, int layer, const Tensor& chosen) {
    if (watcher_) watcher_->on_choice(choice, layer, chosen);
  }

 private:
  int64_t tentative_rows() const { return tentative_.batch.chunk_of_row.rows; }
  Tensor keep(const Tensor& x);

  OpQueue& queue_;
  Arena& scratch_;
  Batch batch_, after_shedding_;
  Tentative& tentative_;
  ExpertRunner& experts_;
  ChoiceWatcher* watcher_;
  const Reuse reuse_;
  int open_scopes_ = 0;
  int layer_ = 0;
};

}  // namespace longskim
