#include "analysis/recall/tracer.h"

#include <algorithm>
#include <cmath>

namespace longskim::recall {
namespace {

constexpr int64_t kStretchesOfPrompt = 64;
constexpr float kUnscored = -INFINITY;

// Adds its own lifetime to a sum.
class Timed {
 public:
  explicit Timed(double& seconds) : seconds_(seconds) {}
  ~Timed() { seconds_ += watch_.seconds(); }

 private:
  double& seconds_;
  Stopwatch watch_;
};

}  // namespace

Tracer::Tracer(Backend& backend, int64_t context) : backend_(backend), context_(context) {}

void Tracer::start(int64_t prompt_tokens, std::vector<Passage> evidence, Intervention intervention,
                   TraceSink sink) {
  prompt_tokens_ = prompt_tokens;
  evidence_ = std::move(evidence);
  intervention_ = intervention;
  sink_ = std::move(sink);
  own_seconds_ = 0;
  layers_.clear();
  was_selected_.assign(prompt_tokens, false);
  experts_.clear();
  growth_ = Json::array();
}

Tensor Tracer::tensor_in(Room& room, Element element, int64_t cols) {
  if (4 * cols > room.bytes) room = {backend_.allocate(4 * cols, "tracing"), 4 * cols};
  return Tensor::dense(room.memory->address(), element, 1, cols);
}

std::vector<int32_t> Tracer::download_ids(const Tensor& row) {
  LONGSKIM_CHECK(row.rows == 1);
  std::vector<int32_t> ids(row.cols);
  backend_.download(row.address, std::as_writable_bytes(std::span(ids)));
  std::erase(ids, -1);
  return ids;
}

Tensor Tracer::selection_of(std::vector<int32_t> rows) {
  rows.push_back(-1);  // a tensor of no columns would mean no selection
  const Tensor selection = tensor_in(selection_room_, Element::kI32, std::ssize(rows));
  backend_.upload(selection.address, std::as_bytes(std::span(rows)));
  return selection;
}

// Ascending, and only those that can be seen yet.
std::vector<int32_t> Tracer::rows_of(const Passage& passage, int64_t trailing_rows) const {
  std::set<int32_t> rows;
  for (const auto& [begin, end] : passage) {
    const int64_t last = std::min((end - 1) / stride_ + trailing_rows, std::ssize(scores_) - 1);
    for (int64_t row = begin / stride_; row <= last; ++row) rows.insert(row);
  }
  return {rows.begin(), rows.end()};
}

// Of its best row. Ties go to the lower row, as in a selection.
std::optional<int64_t> Tracer::rank_of(const Passage& passage) const {
  const std::vector<int32_t> rows = rows_of(passage);
  const auto best = std::ranges::max_element(rows, {}, [&](int32_t row) { return scores_[row]; });
  if (best == rows.end() || scores_[*best] == kUnscored) return {};
  const auto at = scores_.begin() + *best;
  return std::count_if(scores_.begin(), at + 1, [&](float other) { return other >= *at; }) +
         std::count_if(at + 1, scores_.end(), [&](float other) { return other > *at; });
}

void Tracer::on_search(ops::Select& search) {
  const Timed timed(own_seconds_);
  stride_ = search.keys.stride;
  search.scores = tensor_in(scores_room_, Element::kF32, context_);
  scores_.assign((position_ + 1) / stride_, kUnscored);  // as rows outside a pool will stay
  backend_.upload(search.scores.address, std::as_bytes(std::span(scores_)));
}

void Tracer::on_choice(Choice choice, int layer, const Tensor& chosen) {
  const Timed timed(own_seconds_);
  if (choice == Choice::kExperts) {
    for (const int32_t expert : download_ids(chosen)) experts_.emplace(layer, expert);
  }
  if (choice != Choice::kKeys) return;
  backend_.download(scores_room_.memory->address(), std::as_writable_bytes(std::span(scores_)));
  selected_ = download_ids(chosen);
  if (intervention_ != Intervention::kNone) return change_selection();

  ranks_.clear();
  for (const Passage& passage : evidence_) ranks_.push_back(rank_of(passage));
  std::vector<float> scores;
  for (const int64_t row : selected_) {
    scores.push_back(scores_[row]);
    const int64_t end = std::min((row + 1) * stride_, prompt_tokens_);
    for (int64_t token = row * stride_; token < end; ++token) was_selected_[token] = true;
  }
  if (!sink_) return;
  Json ranks = Json::array();
  for (const auto& rank : ranks_) ranks.push_back(value_or_null(rank));
  sink_({{"token", position_},
         {"layer", layer},
         {"stride", stride_},
         {"rows", selected_},
         {"scores", scores},
         {"evidence_ranks", ranks}});
}

// Forcing drops nothing to make room, or it would also help by removing distractors.
void Tracer::change_selection() {
  const bool withholds = intervention_ == Intervention::kWithhold;
  std::set<int32_t> evidence;
  for (const Passage& passage : evidence_) {
    // A compressed row may also pool the group of tokens before its own.
    for (const int32_t row : rows_of(passage, withholds && stride_ > 1)) evidence.insert(row);
  }
  std::erase_if(selected_, [&](int32_t row) { return evidence.contains(row); });
  if (withholds) return;
  selected_.insert(selected_.end(), evidence.begin(), evidence.end());
  std::ranges::sort(selected_);
}

// Attends once more, into memory of its own.
std::vector<float> Tracer::log_totals(Step& step, ops::Attend op) {
  op.out = tensor_in(output_room_, Element::kF32, op.out.cols);
  op.log_totals = tensor_in(totals_room_, Element::kF32, op.heads);
  step.run(op);
  std::vector<float> totals(op.heads);
  backend_.download(op.log_totals.address, std::as_writable_bytes(std::span(totals)));
  return totals;
}

void Tracer::on_sparse_attention(Step& step, int layer, const ops::Attend& op) {
  const Timed timed(own_seconds_);
  if (intervention_ != Intervention::kNone) {
    ops::Attend again = op;
    again.selection = selection_of(selected_);
    return step.run(again);
  }
  Layer& seen = layers_[layer];
  ++seen.steps;
  seen.evidence.resize(evidence_.size());
  seen.reads.resize(kStretchesOfPrompt);
  for (const int64_t row : selected_) {
    if (row * stride_ >= prompt_tokens_) break;
    ++seen.reads[row * stride_ * kStretchesOfPrompt / prompt_tokens_];
  }

  ops::Attend part = op;
  part.window = {};
  part.sinks = {};
  std::vector<float> whole;
  for (size_t i = 0; i < evidence_.size(); ++i) {
    Sighting& sighting = seen.evidence[i];
    if (ranks_[i]) sighting.rank = std::min(*ranks_[i], sighting.rank.value_or(INT64_MAX));
    std::vector<int32_t> read;
    std::ranges::set_intersection(rows_of(evidence_[i]), selected_, std::back_inserter(read));
    if (read.empty()) continue;
    ++sighting.selected_steps;
    if (whole.empty()) whole = log_totals(step, op);
    part.selection = selection_of(std::move(read));
    double share = 0;
    for (size_t head = 0; const float total : log_totals(step, part)) {
      share += std::exp(total - whole[head++]) / op.heads;
    }
    sighting.attention = std::max(sighting.attention, share);
  }
}

void Tracer::note_growth(int64_t reply_tokens) {
  const double share =
      1.0 * std::count(was_selected_.begin(), was_selected_.end(), true) / prompt_tokens_;
  growth_.push_back({{"reply_tokens", reply_tokens},
                     {"prompt_selected", has_seen_sparse_layers() ? Json(share) : Json()},
                     {"experts_selected", experts_.size()}});
}

Json Tracer::findings() const {
  Json tokens = Json::array(), layers = Json::array();
  for (const Passage& passage : evidence_) {
    Json& places = tokens.emplace_back(Json::array());
    for (const auto& [begin, end] : passage) places.push_back({begin, end});
  }
  for (const auto& [number, layer] : layers_) {
    Json evidence = Json::array();
    for (const Sighting& sighting : layer.evidence) {
      evidence.push_back({{"rank", value_or_null(sighting.rank)},
                          {"selected", sighting.selected_steps > 0},
                          {"selected_steps", sighting.selected_steps},
                          {"attention", sighting.attention}});
    }
    layers.push_back({{"layer", number},
                      {"steps", layer.steps},
                      {"evidence", evidence},
                      {"reads", layer.reads}});
  }
  return {{"evidence_tokens", tokens}, {"layers", layers}, {"growth", growth_}};
}

}  // namespace longskim::recall
