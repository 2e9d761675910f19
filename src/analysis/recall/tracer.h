// Watches a model read, one token a step: what each sparse layer selects, and what becomes of the
// evidence. It can also force the evidence into every selection, or keep it out. For the CPU only.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "analysis/json_fields.h"
#include "base/stage_timer.h"
#include "layers/step.h"

namespace longskim::recall {

enum class Intervention { kNone, kForce, kWithhold };

struct TokenSpan {
  int64_t begin, end;
};

// Every place where one passage of evidence stands in the prompt.
using Passage = std::vector<TokenSpan>;

// Takes a selection with its scores, for each step and each layer that searches.
using TraceSink = std::function<void(Json)>;

class Tracer final : public ChoiceWatcher {
 public:
  // Sequences may be up to `context` long.
  Tracer(Backend& backend, int64_t context);

  // Forgets what it has seen. The sink may be empty.
  void start(int64_t prompt_tokens, std::vector<Passage> evidence, Intervention intervention,
             TraceSink sink);

  // Before each forward call, which feeds the one token at `position`.
  void begin_step(int64_t position) { position_ = position; }

  // Notes how much has been selected by the time that the reply is so long.
  void note_growth(int64_t reply_tokens);

  bool has_seen_sparse_layers() const { return !layers_.empty(); }
  double own_seconds() const { return own_seconds_; }

  // "evidence_tokens", "layers" and "growth", as docs/recall.md describes them.
  Json findings() const;

  void on_search(ops::Select& search) override;
  void on_choice(Choice choice, int layer, const Tensor& chosen) override;
  void on_sparse_attention(Step& step, int layer, const ops::Attend& op) override;

 private:
  // What one layer has made of one passage, at best.
  struct Sighting {
    std::optional<int64_t> rank;  // from 1; absent if it was never scored
    int64_t selected_steps = 0;
    double attention = 0;
  };

  struct Layer {
    int64_t steps = 0;
    std::vector<Sighting> evidence;
    std::vector<int64_t> reads;  // of rows, in equal stretches of the prompt
  };

  // Memory of the back end that grows to the largest tensor asked of it.
  struct Room {
    std::unique_ptr<Allocation> memory;
    int64_t bytes = 0;
  };

  Tensor tensor_in(Room& room, Element element, int64_t cols);
  std::vector<int32_t> download_ids(const Tensor& row);
  Tensor selection_of(std::vector<int32_t> rows);
  std::vector<int32_t> rows_of(const Passage& passage, int64_t trailing_rows = 0) const;
  std::optional<int64_t> rank_of(const Passage& passage) const;
  void change_selection();
  std::vector<float> log_totals(Step& step, ops::Attend op);

  Backend& backend_;
  const int64_t context_;
  Room scores_room_, selection_room_, output_room_, totals_room_;

  int64_t prompt_tokens_ = 0;
  std::vector<Passage> evidence_;
  Intervention intervention_ = Intervention::kNone;
  TraceSink sink_;
  int64_t position_ = 0;
  double own_seconds_ = 0;

  // Of the latest search, which serves the layers up to the next.
  int64_t stride_ = 1;
  std::vector<float> scores_;  // of each visible row
  std::vector<int32_t> selected_;
  std::vector<std::optional<int64_t>> ranks_;  // of each passage

  std::map<int, Layer> layers_;
  std::vector<bool> was_selected_;             // of each token of the prompt
  std::set<std::pair<int, int32_t>> experts_;  // layer and id
  Json growth_;
};

}  // namespace longskim::recall
