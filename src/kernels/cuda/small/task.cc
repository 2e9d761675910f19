#include "kernels/cuda/small/task.h"

namespace longskim::cuda::small {
namespace {

template <class AnyOp>
Task resolve(const AnyOp& op, const Context& /*context*/) {
  if constexpr (std::is_constructible_v<Task, AnyOp>) return op;
  abort_on_broken_invariant("the op is a small one", __FILE__, __LINE__);
}

Task resolve(const ops::Lookup& op, const Context& context) {
  return Lookup{op, context.matrix(op.table)};
}

Task resolve(const ops::Norm& op, const Context& context) {
  return Norm{op, context.vector(op.weight), context.vector(op.bias)};
}

Task resolve(const ops::StreamGates& op, const Context& context) {
  const float* scales = context.vector(op.scale);
  const float* bases = context.vector(op.base);
  if (op.read) return ReadGates{op.z, op.read, scales, bases, op.eps};
  return WriteGates{op.z,
                    op.write,
                    scales,
                    bases,
                    op.eps,
                    static_cast<int>(op.z.cols - op.write.cols),
                    static_cast<int>(op.sinkhorn_rounds)};
}

Task resolve(const ops::Angles& op, const Context& context) {
  return Angles{op, context.vector(op.frequencies)};
}

Task resolve(const ops::ChooseExperts& op, const Context& context) {
  return ChooseExperts{op, context.vector(op.bias)};
}

Task resolve(const ops::ShortConvolution& op, const Context& context) {
  return ShortConvolution{op, context.vector(op.taps)};
}

Task resolve(const ops::Decay& op, const Context& context) {
  return Decay{op, context.vector(op.bias), context.vector(op.log_rate)};
}

Task resolve(const ops::Pool& op, const Context& context) {
  return Pool{op, context.vector(op.position_bias)};
}

Task resolve(const ops::NgramRows& op, const Context& context) {
  return NgramRows{op, {context.matrix(op.classes).values, context.matrix(op.hashing).values}};
}

Task resolve(const ops::AddMemory& op, const Context& context) {
  return AddMemory{op, context.vector(op.x_gains), context.vector(op.key_gains)};
}

bool packs(int64_t count) { return count % kPack == 0; }
bool packs(const void* values) { return reinterpret_cast<uintptr_t>(values) % (4 * kPack) == 0; }
bool packs(const Tensor& tensor) {
  return packs(access::pointer(tensor.address)) && packs(tensor.cols) &&
         (tensor.rows == 1 || tensor.pitch % (4 * kPack) == 0);
}
// A sequence's carries start on a cache line.
bool packs(const History& history) {
  return packs(history.fresh) && history.ring.offset % (4 * kPack) == 0;
}

// A thread for each pack of `tensor`. All the `parts` must suit packs too.
template <class... Parts>
Shape by_packs(const Tensor& tensor, int64_t grain, const Parts&... parts) {
  return {tensor.rows, tensor.cols, grain, ceil_div(tensor.cols, kPack),
          packs(tensor) && (packs(parts) && ...)};
}

Shape by_bytes(int64_t rows, int64_t bytes) {
  return {rows, ceil_div(bytes, 4), kPack, ceil_div(bytes, 4 * kPack), true};
}

Shape by_rows(const Tensor& tensor, int64_t threads) {
  return {tensor.rows, tensor.cols, tensor.cols, threads, true};
}

Shape shape(const ops::Clear& op) { return by_bytes(op.out.rows, op.out.row_bytes()); }
Shape shape(const ops::Copy& op) { return by_bytes(op.out.rows, op.out.row_bytes()); }
Shape shape(const ops::PickRows& op) { return by_bytes(op.out.rows, op.out.row_bytes()); }
Shape shape(const ops::Previous& op) { return by_bytes(op.out.rows, op.out.row_bytes()); }
Shape shape(const ops::Remember& op) {
  return by_bytes(op.history.fresh.rows, encoded_bytes(op.history.ring.format));
}

Shape shape(const Lookup& op) { return by_packs(op.out, 1, op.matrix.values, op.matrix.cols); }
Shape shape(const Norm& op) {
  Shape shape = by_packs(op.x, op.width, op.out, op.width, op.weights, op.biases);
  shape.threads = ceil_div(shape.threads, Norm::held_packs(op.weights != nullptr));
  return shape;
}
Shape shape(const ops::Add& op) { return by_packs(op.out, 1, op.x); }
Shape shape(const ops::Glu& op) { return by_packs(op.out, 1, op.gate, op.value); }
Shape shape(const ops::Mix& op) {
  Shape shape = by_packs(op.out, 1, op.x, op.width);
  shape.cols = op.width;
  return shape;
}
Shape shape(const ops::Rotate& op) {
  Shape shape = by_packs(op.x, op.head_width, op.angles, op.head_width, op.angles.cols / 2);
  shape.threads = op.x.cols / op.head_width * ceil_div(op.angles.cols, 2 * kPack);
  return shape;
}
Shape shape(const ops::Hadamard& op) { return by_packs(op.x, op.width, op.width); }
Shape shape(const ops::Encode& op) {
  return by_packs(op.x, op.x.cols, op.format.width, op.format.tail);
}
Shape shape(const ops::Append& op) {
  const RowFormat& format = op.log.format;
  return by_packs(op.x.columns(0, op.log.heads * format.width), format.width, format.width,
                  format.tail);
}
Shape shape(const ShortConvolution& op) { return by_packs(op.out, 1, op.history, op.weights); }
Shape shape(const Decay& op) { return by_packs(op.x, 1, op.biases, op.x.cols / op.heads); }
Shape shape(const Pool& op) {
  Shape shape = by_packs(op.out, 1, op.history, op.biases);
  shape.threads = op.out.cols;
  return shape;
}

Shape shape(const NgramRows& op) { return by_rows(op.out, op.out.cols); }
Shape shape(const AddMemory& op) { return by_packs(op.x, op.found.cols - op.x.cols); }
Shape shape(const ops::Softmax& op) { return by_rows(op.x, op.x.cols); }
Shape shape(const ReadGates& op) { return by_rows(op.out, op.out.cols); }
Shape shape(const WriteGates& op) { return by_rows(op.out, 32); }
Shape shape(const Angles& op) { return by_rows(op.out, op.frequencies.cols); }
Shape shape(const ops::ScoreExperts& op) { return {op.x.rows, op.x.cols, 1, op.x.cols, true}; }
Shape shape(const ChooseExperts& op) { return by_rows(op.scores, 32); }
Shape shape(const ops::ShareExperts& op) { return by_rows(op.scores, 32); }

}  // namespace

Task task_of(const Op& op, const Context& context) {
  return std::visit([&](const auto& kind) { return resolve(kind, context); }, op);
}

Shape shape_of(const Task& task) {
  return std::visit([](const auto& kind) { return shape(kind); }, task);
}

}  // namespace longskim::cuda::small
