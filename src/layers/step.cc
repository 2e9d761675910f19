#include "layers/step.h"

namespace longskim {

Tensor Step::lookup(const Weight& table, const Tensor& ids) {
  const Tensor out = tensor(ids.rows, table.cols);
  run(ops::Lookup{table, ids, out});
  return out;
}

Tensor Step::project(const Weight& weight, const Tensor& x, Rounding rounding) {
  const Tensor out = tensor(x.rows, weight.rows);
  run(ops::Matmul{
      .weight = weight, .x = x, .out = out, .keep_float32 = rounding == Rounding::kNever});
  return out;
}

History Step::history(const Carry& ring, const Tensor& x) {
  if (ring.format.encoding == RowEncoding::kF32) return {ring, x};
  const Tensor rounded = tensor(x.rows, encoded_bytes(ring.format), Element::kByte);
  run(ops::Encode{x, ring.format, rounded});
  return {ring, rounded};
}

Tensor Step::previous(const History& history) {
  const Tensor out = tensor(batch_.chunk_of_row.rows, history.ring.format.width);
  run(ops::Previous{batch_, history, out});
  return out;
}

void Step::select(int layer, ops::Select op) {
  if (watcher_) watcher_->on_search(op);
  run(op);
  announce(Choice::kKeys, layer, op.out);
}

void Step::attend(const ops::Attend& op) {
  run(op);
  if (watcher_ && op.selection) watcher_->on_sparse_attention(*this, layer_, op);
}

Tensor Step::keep(const Tensor& x) {
  const Tensor copy = tentative_.inputs.take(x.element, tentative_rows(), x.cols);
  run(ops::Copy{x.row_range(0, copy.rows), copy});
  return copy;
}

void Step::update(const ops::Remember& op) {
  run(op);
  if (tentative_rows() == 0) return;
  tentative_.updates.emplace_back(
      ops::Remember{tentative_.batch, {op.history.ring, keep(op.history.fresh)}});
}

void Step::update(const ops::DeltaRule& op) {
  run(op);
  if (tentative_rows() == 0) return;
  ops::DeltaRule later = op;
  later.batch = tentative_.batch;
  for (Tensor* tensor : {&later.q, &later.k, &later.v, &later.decay, &later.strength, &later.out}) {
    *tensor = keep(*tensor);
  }
  tentative_.updates.emplace_back(later);
}

}  // namespace longskim
