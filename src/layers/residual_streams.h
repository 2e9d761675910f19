// Hyper-connections: a residual several streams wide. Each sublayer reads a mix of the streams, and
// each new stream is a mix of the old ones and the sublayer's output. The token sets the mixes.
#pragma once

#include "layers/step.h"

namespace longskim {

struct HyperConnection {
  Weight projection, base, scale;
  int64_t streams;
  int64_t sinkhorn_rounds;
  float norm_eps;
  float gate_eps;

  // The shares in which to read the streams x, [rows, streams × width]. See ops::ReadGates.
  void gates(Step& step, const Tensor& x, const Tensor& read, const Tensor& write = {}) const;

  // The mix of x that those give.
  Tensor read(Step& step, const Tensor& x, const Tensor& write = {}) const;
};

class ResidualStreams {
 public:
  // Whose shares a sublayer reads with: its own, or those that the one before it computed.
  enum class Reading { kOwn, kInherited };

  // `start` is all the streams, or one that they all start as.
  ResidualStreams(Step& step, const Tensor& start, int64_t width, int64_t streams, Reading reading);

  Tensor streams() const { return current_.columns(0, current_.cols - width_); }

  // Shares the memory. After an even number of sublayers, this object holds their result too.
  ResidualStreams first_rows(int64_t rows) const;

  // For Reading::kInherited: what the next sublayer would read.
  Tensor inherited_mix(Step& step) const;

  void sum_into(Step& step, const Tensor& out) const;

  template <class Sublayer>
  void apply(Step& step, const HyperConnection& connection, const Sublayer& sublayer) {
    const Step::Scope scope(step);
    const Tensor mix = step.tensor(current_.rows, connection.streams * (connection.streams + 1));
    write(step, sublayer(read(step, connection, mix)), mix);
  }

 private:
  Tensor read(Step& step, const HyperConnection& connection, const Tensor& mix);
  void write(Step& step, const Tensor& output, const Tensor& mix);

  int64_t width_;
  Tensor current_, next_;  // the streams, then room for a sublayer's output
  Tensor inherited_;       // shares
  bool has_inherited_ = false;
};

}  // namespace longskim
