#include "kernels/reference/activations.h"
#include "kernels/reference/reference.h"

namespace longskim::reference {

using host::row_of;

void run(const ops::ShortConvolution& op, const Context& context, int64_t row) {
  const host::Token token(op.batch, row);
  for (int64_t channel = 0; channel < op.out.cols; ++channel) {
    float sum = 0;
    for (int64_t tap = 0; tap < op.taps.rows; ++tap) {
      const int64_t position = token.position - (op.taps.rows - 1 - tap);
      if (position < 0) continue;
      sum += context.vector(op.taps)[tap * op.out.cols + channel] *
             host::history_row<float>(op.history, token.chunk, position)[channel];
    }
    row_of(op.out, row)[channel] = sum * sigmoid(sum);
  }
}

void run(const ops::Decay& op, const Context& context, int64_t row) {
  float* x = row_of(op.x, row);
  for (int64_t i = 0; i < op.x.cols; ++i) {
    const float z = x[i] + context.vector(op.bias)[i];
    const float rate = std::exp(context.vector(op.log_rate)[i / (op.x.cols / op.heads)]);
    x[i] = decay(z, rate, op.lower_bound);
  }
}

void run(const ops::DeltaRule& op, const Context& /*context*/, int64_t chunk_index) {
  const ChunkInfo& chunk = host::chunk_at(op.batch, chunk_index);
  const int64_t width = op.state.format.width;
  for (int64_t head = 0; head < op.strength.cols; ++head) {
    auto* carried = reinterpret_cast<float*>(host::carry_row(op.state, chunk, head * width));
    std::vector<float> state(carried, carried + width * width);  // [key, value]
    for (int64_t row = chunk.first_row; row < chunk.first_row + chunk.rows; ++row) {
      const auto of_head = [&](const Tensor& tensor) { return row_of(tensor, row) + head * width; };
      const float strength = sigmoid(row_of(op.strength, row)[head]);
      for (int64_t value = 0; value < width; ++value) {
        float recalled = 0;
        for (int64_t key = 0; key < width; ++key) {
          state[key * width + value] *= of_head(op.decay)[key];
          recalled += state[key * width + value] * of_head(op.k)[key];
        }
        const float correction = strength * (of_head(op.v)[value] - recalled);
        float out = 0;
        for (int64_t key = 0; key < width; ++key) {
          state[key * width + value] += of_head(op.k)[key] * correction;
          out += state[key * width + value] * of_head(op.q)[key];
        }
        of_head(op.out)[value] = out;
      }
    }
    if (chunk.updates_carries) std::ranges::copy(state, carried);
  }
}

}  // namespace longskim::reference
