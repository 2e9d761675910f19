// Ops that work within one row.
#include <cstring>

#include "kernels/reference/activations.h"
#include "kernels/reference/ngrams.h"
#include "kernels/reference/reference.h"

namespace longskim::reference {
namespace {

using host::row_of;

// Divides `count` values, `step` apart, by their sum plus eps.
void normalize(float* values, int64_t count, int64_t step, float eps) {
  float sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += values[i * step];
  for (int64_t i = 0; i < count; ++i) values[i * step] /= sum + eps;
}

void softmax(float* values, int64_t count, int64_t step) {
  float top = -INFINITY;
  for (int64_t i = 0; i < count; ++i) top = std::max(top, values[i * step]);
  for (int64_t i = 0; i < count; ++i) values[i * step] = std::exp(values[i * step] - top);
  normalize(values, count, step, 0);
}

template <class Gates>
float gate_logit(const Gates& op, const Context& context, int64_t row, int part, int64_t i) {
  return context.vector(op.scale)[part] * row_of(op.z, row)[i] + context.vector(op.base)[i];
}

}  // namespace

void run(const ops::Clear& op, const Context& /*context*/, int64_t row) {
  std::memset(row_of<uint8_t>(op.out, row), 0, op.out.row_bytes());
}

void run(const ops::Copy& op, const Context& /*context*/, int64_t row) {
  std::memcpy(row_of<uint8_t>(op.out, row), row_of<uint8_t>(op.x, row), op.out.row_bytes());
}

void run(const ops::PickRows& op, const Context& /*context*/, int64_t row) {
  std::copy_n(row_of(op.x, *row_of<int32_t>(op.picks, row)), op.out.cols, row_of(op.out, row));
}

void run(const ops::Lookup& op, const Context& context, int64_t row) {
  const int32_t id = *row_of<int32_t>(op.ids, row);
  for (int64_t col = 0; col < op.out.cols; ++col) {
    const float value = value_at(context.matrix(op.table), id, col);
    if (op.out.element == Element::kI32) {
      row_of<int32_t>(op.out, row)[col] = static_cast<int32_t>(value);
    } else {
      row_of(op.out, row)[col] = value;
    }
  }
}

void run(const ops::Norm& op, const Context& context, int64_t row) {
  const float* weight = context.vector(op.weight);
  const float* bias = context.vector(op.bias);
  for (int64_t first = 0; first < op.x.cols; first += op.width) {
    const float* x = row_of(op.x, row) + first;
    double mean = 0;
    double square = 0;
    for (int64_t i = 0; op.center && i < op.width; ++i) mean += double{x[i]} / op.width;
    for (int64_t i = 0; i < op.width; ++i) square += (x[i] - mean) * (x[i] - mean) / op.width;
    const double factor = op.scale / std::sqrt(square + op.eps);
    for (int64_t i = 0; i < op.width; ++i) {
      row_of(op.out, row)[first + i] =
          (x[i] - mean) * factor * (weight ? weight[i] : 1) + (bias ? bias[i] : 0);
    }
  }
}

void run(const ops::Add& op, const Context& /*context*/, int64_t row) {
  for (int64_t i = 0; i < op.out.cols; ++i) row_of(op.out, row)[i] += row_of(op.x, row)[i];
}

void run(const ops::Glu& op, const Context& /*context*/, int64_t row) {
  for (int64_t i = 0; i < op.out.cols; ++i) {
    row_of(op.out, row)[i] =
        activate(op.activation, row_of(op.gate, row)[i], row_of(op.value, row)[i]);
  }
}

void run(const ops::Mix& op, const Context& /*context*/, int64_t row) {
  const int64_t sources = op.x.cols / op.width;
  for (int64_t col = 0; col < op.out.cols; ++col) {
    const float* weights = row_of(op.weights, row) + col / op.width * sources;
    const float* x = row_of(op.x, row) + col % op.width;
    float sum = 0;
    for (int64_t i = 0; i < sources; ++i) sum += weights[i] * x[i * op.width];
    row_of(op.out, row)[col] = sum;
  }
}

void run(const ops::Softmax& op, const Context& /*context*/, int64_t row) {
  softmax(row_of(op.x, row), op.x.cols, 1);
}

void run(const ops::ReadGates& op, const Context& context, int64_t row) {
  for (int64_t i = 0; i < op.out.cols; ++i) {
    row_of(op.out, row)[i] = sigmoid(gate_logit(op, context, row, 0, i)) + op.eps;
  }
}

void run(const ops::WriteGates& op, const Context& context, int64_t row) {
  const int64_t n = op.z.cols - op.out.cols;
  const auto logit = [&](int part, int64_t i) { return gate_logit(op, context, row, part, i); };

  // The share of stream `from` in stream `to` is write[to * pitch + from].
  float* write = row_of(op.out, row);
  const int64_t pitch = n + 1;
  for (int64_t to = 0; to < n; ++to) write[to * pitch + n] = 2 * sigmoid(logit(1, n + to));
  for (int64_t from = 0; from < n; ++from) {
    for (int64_t to = 0; to < n; ++to) write[to * pitch + from] = logit(2, (2 + from) * n + to);
    softmax(write + from, n, pitch);
    for (int64_t to = 0; to < n; ++to) write[to * pitch + from] += op.eps;
  }
  // Sinkhorn's iteration does not converge in the rounds given, so their number and order matter.
  for (int64_t round = 0; round < op.sinkhorn_rounds; ++round) {
    for (int64_t from = 0; round > 0 && from < n; ++from) normalize(write + from, n, pitch, op.eps);
    for (int64_t to = 0; to < n; ++to) normalize(write + to * pitch, n, 1, op.eps);
  }
}

void run(const ops::AddMemory& op, const Context& context, int64_t row) {
  const int64_t width = op.found.cols - op.x.cols;
  const float* value = row_of(op.found, row) + op.x.cols;
  for (int64_t first = 0; first < op.x.cols; first += width) {
    float* x = row_of(op.x, row) + first;
    const float* key = row_of(op.found, row) + first;
    const float* x_gains = context.vector(op.x_gains) + first;
    const float* key_gains = context.vector(op.key_gains) + first;
    double dot = 0, x_squares = 0, key_squares = 0;
    for (int64_t i = 0; i < width; ++i) {
      dot += x[i] * x_gains[i] * key_gains[i] * key[i];
      x_squares += x[i] * x[i];
      key_squares += key[i] * key[i];
    }
    const float gate = memory_gate(dot, x_squares, key_squares, width, op.eps);
    for (int64_t i = 0; i < width; ++i) x[i] += gate * value[i];
  }
}

void run(const ops::Angles& op, const Context& context, int64_t row) {
  const auto position = static_cast<float>(host::Token(op.batch, row).position + op.shift);
  float* out = row_of(op.out, row);
  for (int64_t i = 0; i < op.frequencies.cols; ++i) {
    // The product is rounded to float32, as it was when the models were trained.
    const float angle = position * context.vector(op.frequencies)[i];
    out[2 * i] = std::cos(angle);
    out[2 * i + 1] = std::sin(angle);
  }
}

void run(const ops::Rotate& op, const Context& /*context*/, int64_t row) {
  const int64_t pairs = op.angles.cols / 2;
  const int64_t step = op.pairing == ops::Pairing::kAdjacent ? 2 : 1;
  const int64_t partner = op.pairing == ops::Pairing::kAdjacent ? 1 : pairs;
  const float direction = op.inverse ? -1 : 1;
  const float* angles = row_of(op.angles, row);
  for (int64_t end = op.head_width; end <= op.x.cols; end += op.head_width) {
    float* x = row_of(op.x, row) + end - (op.leading ? op.head_width : 2 * pairs);
    for (int64_t i = 0; i < pairs; ++i, x += step) {
      const float cos = angles[2 * i];
      const float sin = direction * angles[2 * i + 1];
      const float a = x[0];
      const float b = x[partner];
      x[0] = a * cos - b * sin;
      x[partner] = a * sin + b * cos;
    }
  }
}

void run(const ops::Hadamard& op, const Context& /*context*/, int64_t row) {
  float* x = row_of(op.x, row);
  for (int64_t half = 1; half < op.width; half *= 2) {
    for (int64_t first = 0; first < op.x.cols; first += 2 * half) {
      for (int64_t i = first; i < first + half; ++i) {
        const float a = x[i];
        x[i] = a + x[i + half];
        x[i + half] = a - x[i + half];
      }
    }
  }
  const float scale = 1 / std::sqrt(static_cast<float>(op.width));
  for (int64_t i = 0; i < op.x.cols; ++i) x[i] *= scale;
}

}  // namespace longskim::reference
