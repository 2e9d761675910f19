// How each small op's work can be divided among threads.
#pragma once

#include "kernels/cuda/small/task.h"

namespace longskim::cuda::small {

// Threads move this many values at once, where addresses and widths allow it.
inline constexpr int kPack = 4;

// A task's work is a grid of [rows, cols], which can be cut between any rows, and between columns
// at multiples of `grain`. Where bytes are moved, a column is four of them.
struct Shape {
  int64_t rows, cols, grain;
  int64_t threads;  // how many a row can keep busy
  bool packs;       // whether it can go by kPack values
};

inline bool packs(int64_t count) { return count % kPack == 0; }
inline bool packs(const void* values) {
  return reinterpret_cast<uintptr_t>(values) % (4 * kPack) == 0;
}
inline bool packs(const Tensor& tensor) {
  return packs(access::pointer(tensor.address)) && packs(tensor.cols) &&
         (tensor.rows == 1 || tensor.pitch % (4 * kPack) == 0);
}
// A sequence's carries start on a cache line.
inline bool packs(const History& history) {
  return packs(history.fresh) && history.ring.offset % (4 * kPack) == 0;
}

// A thread for each pack of `tensor`. All the `parts` must suit packs too.
template <class... Parts>
Shape by_packs(const Tensor& tensor, int64_t grain, const Parts&... parts) {
  return {tensor.rows, tensor.cols, grain, ceil_div(tensor.cols, kPack),
          packs(tensor) && (packs(parts) && ...)};
}

inline Shape by_bytes(int64_t rows, int64_t bytes) {
  return {rows, ceil_div(bytes, 4), kPack, ceil_div(bytes, 4 * kPack), true};
}

inline Shape by_rows(const Tensor& tensor, int64_t threads) {
  return {tensor.rows, tensor.cols, tensor.cols, threads, true};
}

inline Shape shape_of(const ops::Clear& op) { return by_bytes(op.out.rows, op.out.row_bytes()); }
inline Shape shape_of(const ops::Copy& op) { return by_bytes(op.out.rows, op.out.row_bytes()); }
inline Shape shape_of(const ops::PickRows& op) { return by_bytes(op.out.rows, op.out.row_bytes()); }
inline Shape shape_of(const ops::Previous& op) { return by_bytes(op.out.rows, op.out.row_bytes()); }
inline Shape shape_of(const ops::Remember& op) {
  return by_bytes(op.history.fresh.rows, encoded_bytes(op.history.ring.format));
}

inline Shape shape_of(const Lookup& op) {
  return by_packs(op.out, 1, op.matrix.values, op.matrix.cols);
}
inline Shape shape_of(const Norm& op) {
  Shape shape = by_packs(op.x, op.width, op.out, op.width, op.weights, op.biases);
  shape.threads = ceil_div(shape.threads, Norm::held_packs(op.weights != nullptr));
  return shape;
}
inline Shape shape_of(const ops::Add& op) { return by_packs(op.out, 1, op.x); }
inline Shape shape_of(const ops::Glu& op) { return by_packs(op.out, 1, op.gate, op.value); }
inline Shape shape_of(const ops::Mix& op) {
  Shape shape = by_packs(op.out, 1, op.x, op.width);
  shape.cols = op.width;
  return shape;
}
inline Shape shape_of(const ops::Rotate& op) {
  Shape shape = by_packs(op.x, op.head_width, op.angles, op.head_width, op.angles.cols / 2);
  shape.threads = op.x.cols / op.head_width * ceil_div(op.angles.cols, 2 * kPack);
  return shape;
}
inline Shape shape_of(const ops::Hadamard& op) { return by_packs(op.x, op.width, op.width); }
inline Shape shape_of(const ops::Encode& op) {
  return by_packs(op.x, op.x.cols, op.format.width, op.format.tail);
}
inline Shape shape_of(const ops::Append& op) {
  const RowFormat& format = op.log.format;
  return by_packs(op.x.columns(0, op.log.heads * format.width), format.width, format.width,
                  format.tail);
}
inline Shape shape_of(const ShortConvolution& op) {
  return by_packs(op.out, 1, op.history, op.weights);
}
inline Shape shape_of(const Decay& op) {
  return by_packs(op.x, 1, op.biases, op.x.cols / op.heads);
}
inline Shape shape_of(const Pool& op) {
  Shape shape = by_packs(op.out, 1, op.history, op.biases);
  shape.threads = op.out.cols;
  return shape;
}

inline Shape shape_of(const NgramRows& op) { return by_rows(op.out, op.out.cols); }
inline Shape shape_of(const AddMemory& op) { return by_packs(op.x, op.found.cols - op.x.cols); }
inline Shape shape_of(const ops::Softmax& op) { return by_rows(op.x, op.x.cols); }
inline Shape shape_of(const ReadGates& op) { return by_rows(op.out, op.out.cols); }
inline Shape shape_of(const WriteGates& op) { return by_rows(op.out, 32); }
inline Shape shape_of(const Angles& op) { return by_rows(op.out, op.frequencies.cols); }
inline Shape shape_of(const ops::ScoreExperts& op) {
  return {op.x.rows, op.x.cols, 1, op.x.cols, true};
}
inline Shape shape_of(const ChooseExperts& op) { return by_rows(op.scores, 32); }
inline Shape shape_of(const ops::ShareExperts& op) { return by_rows(op.scores, 32); }

}  // namespace longskim::cuda::small
