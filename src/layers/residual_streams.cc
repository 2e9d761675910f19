#include "layers/residual_streams.h"

namespace longskim {

void HyperConnection::gates(Step& step, const Tensor& x, const Tensor& read,
                            const Tensor& write) const {
  const Step::Scope scope(step);
  const Tensor unit = step.tensor(x.rows, x.cols);
  step.run(ops::Norm{x, unit, x.cols, norm_eps});
  const Tensor z = step.project(projection, unit, Rounding::kNever);
  step.run(ops::ReadGates{z, scale, base, read, gate_eps});
  if (write) step.run(ops::WriteGates{z, scale, base, write, sinkhorn_rounds, gate_eps});
}

Tensor HyperConnection::read(Step& step, const Tensor& x, const Tensor& write) const {
  const Tensor out = step.tensor(x.rows, x.cols / streams);
  const Tensor shares = step.tensor(x.rows, streams);
  gates(step, x, shares, write);
  step.run(ops::Mix{x, shares, out, out.cols});
  return out;
}

ResidualStreams::ResidualStreams(Step& step, const Tensor& start, int64_t width, int64_t streams,
                                 Reading reading)
    : width_(width),
      current_(step.tensor(start.rows, (streams + 1) * width)),
      next_(step.tensor(start.rows, (streams + 1) * width)),
      inherited_(step.tensor(start.rows, reading == Reading::kInherited ? streams : 0)) {
  for (int64_t first = 0; first < streams * width; first += start.cols) {
    step.run(ops::Copy{start, current_.columns(first, start.cols)});
  }
}

ResidualStreams ResidualStreams::first_rows(int64_t rows) const {
  ResidualStreams part = *this;
  for (Tensor* tensor : {&part.current_, &part.next_, &part.inherited_}) {
    *tensor = tensor->row_range(0, rows);
  }
  return part;
}

Tensor ResidualStreams::inherited_mix(Step& step) const {
  const Tensor out = step.tensor(current_.rows, width_);
  step.run(has_inherited_ ? Op(ops::Mix{streams(), inherited_, out, width_})
                          : ops::Copy{current_.columns(0, width_), out});
  return out;
}

void ResidualStreams::sum_into(Step& step, const Tensor& out) const {
  step.run(ops::Copy{current_.columns(0, width_), out});
  for (int64_t first = width_; first < streams().cols; first += width_) {
    step.run(ops::Add{current_.columns(first, width_), out});
  }
}

Tensor ResidualStreams::read(Step& step, const HyperConnection& connection, const Tensor& mix) {
  if (!inherited_) return connection.read(step, streams(), mix);
  const Tensor x = inherited_mix(step);
  connection.gates(step, streams(), inherited_, mix);
  has_inherited_ = true;
  return x;
}

void ResidualStreams::write(Step& step, const Tensor& output, const Tensor& mix) {
  const int64_t end = current_.cols - width_;
  step.run(ops::Copy{output, current_.columns(end, width_)});
  step.run(ops::Mix{current_, mix, next_.columns(0, end), width_});
  std::swap(current_, next_);
}

}  // namespace longskim
