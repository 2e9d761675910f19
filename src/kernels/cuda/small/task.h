// The small ops as a kernel takes them: with their weights' addresses in place of ids.
#pragma once

#include "kernels/cuda/context.h"
#include "kernels/reference/ngrams.h"

namespace longskim::cuda::small {

struct Lookup : ops::Lookup {
  StoredMatrix matrix;
};

inline Lookup task_of(const ops::Lookup& op, const Context& context) {
  return {op, context.matrix(op.table)};
}

struct Norm : ops::Norm {
  const float *weights, *biases;

  // In a thread's registers.
  static constexpr int held_packs(bool weighted) { return weighted ? 8 : 16; }
};

inline Norm task_of(const ops::Norm& op, const Context& context) {
  return {op, context.vector(op.weight), context.vector(op.bias)};
}

struct ReadGates : ops::ReadGates {
  const float *scales, *bases;
};

inline ReadGates task_of(const ops::ReadGates& op, const Context& context) {
  return {op, context.vector(op.scale), context.vector(op.base)};
}

struct WriteGates : ops::WriteGates {
  const float *scales, *bases;
  int streams;
};

inline WriteGates task_of(const ops::WriteGates& op, const Context& context) {
  return {op, context.vector(op.scale), context.vector(op.base),
          static_cast<int>(op.z.cols - op.out.cols)};
}

struct Angles : ops::Angles {
  const float* radians;
};

inline Angles task_of(const ops::Angles& op, const Context& context) {
  return {op, context.vector(op.frequencies)};
}

struct ChooseExperts : ops::ChooseExperts {
  const float* biases;
};

inline ChooseExperts task_of(const ops::ChooseExperts& op, const Context& context) {
  return {op, context.vector(op.bias)};
}

struct ShortConvolution : ops::ShortConvolution {
  const float* weights;
};

inline ShortConvolution task_of(const ops::ShortConvolution& op, const Context& context) {
  return {op, context.vector(op.taps)};
}

struct Decay : ops::Decay {
  const float *biases, *log_rates;
};

inline Decay task_of(const ops::Decay& op, const Context& context) {
  return {op, context.vector(op.bias), context.vector(op.log_rate)};
}

struct Pool : ops::Pool {
  const float* biases;
};

inline Pool task_of(const ops::Pool& op, const Context& context) {
  return {op, context.vector(op.position_bias)};
}

struct NgramRows : ops::NgramRows {
  reference::NgramTables tables;
};

inline NgramRows task_of(const ops::NgramRows& op, const Context& context) {
  return {op, {context.matrix(op.classes).values, context.matrix(op.hashing).values}};
}

struct AddMemory : ops::AddMemory {
  const float *x_weights, *key_weights;
};

inline AddMemory task_of(const ops::AddMemory& op, const Context& context) {
  return {op, context.vector(op.x_gains), context.vector(op.key_gains)};
}

// The others name no weights.
template <class AnyOp>
AnyOp task_of(const AnyOp& op, const Context& /*context*/) {
  return op;
}

}  // namespace longskim::cuda::small
