#include "cluster/exchange.h"

#include <algorithm>
#include <bit>
#include <climits>
#include <numeric>
#include <utility>

#include "layers/rehearsal.h"

namespace longskim::cluster {
namespace {

// A worker runs so many choices at a time, which keeps its scratch small. They come sorted by
// expert, so each piece reads at most one expert that the last has read.
constexpr int64_t kChoicesPerPiece = 256;

int64_t total_of(std::span<const int> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{0});
}

}  // namespace

int64_t RemoteExperts::buffer_bytes(std::span<const ExpertLayer> layers, int64_t most_rows,
                                    int ranks) {
  int64_t words = 0;
  for (const ExpertLayer& layer : layers) {
    const int64_t choices = most_rows * layer.chosen;
    words = std::max(words, task_words(choices, choices, layer.width()) + ranks);
  }
  if (words > INT_MAX) {
    throw BadInput("a step of {} tokens is more than MPI can send at once. Lower --chunk.",
                   most_rows);
  }
  return 4 * words;
}

RemoteExperts::RemoteExperts(Ranks& ranks, std::span<const ExpertLayer> layers,
                             std::vector<LayerShares> shares, int64_t most_rows, Buffer buffer,
                             Backend& backend, ExpertRunner& own)
    : ranks_(ranks),
      backend_(backend),
      own_(own),
      shares_(std::move(shares)),
      buffer_(std::move(buffer)),
      slot_of_token_(most_rows),
      orders_(ranks.count() - 1),
      order_sizes_(even_sizes(ranks, as_words(std::span(orders_)))),
      task_sizes_(ranks.count()),
      result_sizes_(ranks.count()) {
  for (int32_t index = 0; const ExpertLayer& layer : layers) {
    layer_of_gate_[layer.weights.gate.first.id] = index++;
    remote_.reserve(most_rows * layer.chosen);
  }
}

// A step that was given up between start() and finish() must not leave the ranks out of turn.
RemoteExperts::~RemoteExperts() { receive_results(); }

int64_t RemoteExperts::pack_task(Order& order, std::span<const std::pair<int32_t, int32_t>> choices,
                                 const Tensor& x, int32_t* task) {
  order.choices = static_cast<int32_t>(choices.size());
  std::fill_n(slot_of_token_.begin(), x.rows, -1);
  for (int32_t i = 0; const auto& [expert, choice] : choices) {
    const int64_t token = choice / chosen_;
    int32_t& slot = slot_of_token_[token];
    if (slot < 0) {
      const std::span row(task + task_words(order.tokens, order.choices, x.cols), x.cols);
      backend_.download(x.row_range(token, 1).address, std::as_writable_bytes(row));
      slot = order.tokens++;
    }
    task[i] = expert;
    task[order.choices + i++] = slot;
  }
  return task_words(order.tokens, order.choices, x.cols);
}

void RemoteExperts::start(Step& step, const ExpertWeights& weights, const Tensor& x,
                          const Tensor& choices) {
  receive_results();
  const Stopwatch watch;
  const int32_t layer = layer_of_gate_.at(weights.gate.first.id);
  const std::vector<int32_t>& starts = shares_[layer].starts;
  const std::span experts(buffer_.data<int32_t>(), choices.reshaped(1).rows);
  backend_.download(choices.address, std::as_writable_bytes(experts));
  chosen_ = choices.cols;
  remote_.clear();
  for (int32_t choice = 0; choice < std::ssize(experts); ++choice) {
    if (experts[choice] >= starts[1]) remote_.emplace_back(experts[choice], choice);
  }
  std::ranges::sort(remote_);

  int64_t words = 0;
  auto next = remote_.begin();
  for (int rank = 1; rank < ranks_.count(); ++rank) {
    const auto end = std::lower_bound(next, remote_.end(), std::pair(starts[rank + 1], 0));
    Order& order = orders_[rank - 1] = {Order::Kind::kRun, layer};
    task_sizes_[rank] = pack_task(order, std::span(std::exchange(next, end), end), x,
                                  buffer_.data<int32_t>() + words);
    result_sizes_[rank] = result_words(order.choices, x.cols);
    words += task_sizes_[rank];
  }
  ranks_.scatter(as_words(std::span(orders_)), order_sizes_, Ranks::Wait::kBusy);
  ranks_.scatter(std::span(buffer_.data<int32_t>(), words), task_sizes_, Ranks::Wait::kBusy);
  results_are_due_ = true;
  exchanged_bytes_ += 4 * (total_of(order_sizes_) + words + total_of(result_sizes_));
  times_[Stage::kExchange] += watch.seconds();
  since_sent_.lap();
  own_.start(step, weights, x, choices);
}

void RemoteExperts::receive_results() {
  if (!std::exchange(results_are_due_, false)) return;
  ranks_.gather(std::span(buffer_.data<int32_t>(), total_of(result_sizes_)), result_sizes_,
                Ranks::Wait::kBusy);
}

Tensor RemoteExperts::finish(Step& step) {
  const Tensor out = own_.finish(step);
  const double own_seconds = since_sent_.lap();
  receive_results();
  const double waited = since_sent_.seconds();

  const int64_t width = out.cols / chosen_;
  const int32_t* words = buffer_.data<int32_t>();
  auto choice = remote_.begin();
  double slowest = 0;
  for (const Order& order : orders_) {
    for (int32_t i = 0; i < order.choices; ++i, ++choice, words += width) {
      backend_.upload(out.reshaped(width).row_range(choice->second, 1).address,
                      std::as_bytes(std::span(words, width)));
    }
    slowest = std::max<double>(slowest, std::bit_cast<float>(*words++));
  }
  const double computing = std::clamp(slowest - own_seconds, 0.0, waited);
  times_[Stage::kExperts] += computing;
  times_[Stage::kExchange] += since_sent_.seconds() - computing;
  return out;
}

StageTimes RemoteExperts::take_stage_times() { return std::exchange(times_, {}); }

ExpertWorker::ExpertWorker(Ranks& ranks, std::vector<ExpertLayer> layers, int64_t most_rows,
                           Backend& backend, Budget& budget, ExpertRunner& own)
    : ranks_(ranks), layers_(std::move(layers)), backend_(backend), own_(own) {
  Rehearsal rehearsal(backend);
  int64_t task_bytes = 0;
  for (const ExpertLayer& layer : layers_) {
    const int64_t choices = most_rows * layer.chosen;
    task_bytes = std::max(task_bytes, 4 * task_words(most_rows, choices, layer.width()));
    const Tensor ids =
        Tensor::dense(Address::kNull, Element::kI32, std::min(choices, kChoicesPerPiece), 1);
    Arena arena;
    queue_piece(rehearsal, arena, layer,
                Tensor::dense(Address::kNull, Element::kF32, most_rows, layer.width()), ids, ids);
    scratch_bytes_ = std::max(scratch_bytes_, arena.peak());
  }
  buffer_ = Buffer(budget, RemoteExperts::buffer_bytes(layers_, most_rows, 1), "scratch");
  task_ = backend.allocate(task_bytes, "scratch");
  scratch_ = backend.allocate(scratch_bytes_, "scratch");
  backend.reserve_workspace(rehearsal.workspace());
}

// Each choice stands in for a token that chose one expert.
Tensor ExpertWorker::queue_piece(OpQueue& queue, Arena& arena, const ExpertLayer& layer,
                                 const Tensor& x, const Tensor& experts, const Tensor& tokens) {
  Tentative none;
  Step step(queue, arena, {}, none, own_, nullptr);
  const Tensor inputs = step.tensor(tokens.rows, x.cols);
  step.run(ops::PickRows{x, tokens, inputs});
  own_.start(step, layer.weights, inputs, experts);
  return own_.finish(step);
}

void ExpertWorker::run(const Order& order) {
  const ExpertLayer& layer = layers_[order.layer];
  const int64_t width = layer.width();
  LONGSKIM_CHECK(4 * task_words<int64_t>(order.choices, order.choices, width) < buffer_.bytes());
  const std::span task(buffer_.data<int32_t>(), task_words(order.tokens, order.choices, width));
  ranks_.scatter(task, {}, Ranks::Wait::kBusy);

  const Stopwatch watch;
  backend_.upload(task_->address(), std::as_bytes(task));
  const Tensor ids = Tensor::dense(task_->address(), Element::kI32, 2 * int64_t{order.choices}, 1);
  const Tensor x = Tensor::dense(ids.address + 4 * ids.rows, Element::kF32, order.tokens, width);
  result_ = std::span(buffer_.data<int32_t>(), result_words(order.choices, width));
  for (int64_t first = 0; first < order.choices; first += kChoicesPerPiece) {
    const int64_t count = std::min(kChoicesPerPiece, order.choices - first);
    Arena arena(scratch_->address(), scratch_bytes_);
    const Tensor out = queue_piece(backend_, arena, layer, x, ids.row_range(first, count),
                                   ids.row_range(order.choices + first, count));
    backend_.download(out.address,
                      std::as_writable_bytes(result_.subspan(first * width, count * width)));
  }
  result_.back() = std::bit_cast<int32_t>(static_cast<float>(watch.seconds()));
}

void ExpertWorker::send_result() { ranks_.gather(result_, {}, Ranks::Wait::kBusy); }

}  // namespace longskim::cluster
