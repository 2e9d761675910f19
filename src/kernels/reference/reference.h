// The plain definition of every op. run(op, context, item) computes one of the op's independent
// items, which are the rows of extent(op).
//
// The tuned back end spreads these same functions over its threads for ops that take no time worth
// saving, so those in rows.cc, routing.cc and state.cc allocate nothing.
#pragma once

#include "base/stored_values.h"
#include "kernels/host.h"
#include "kernels/ops.h"
#include "kernels/reference/scalars.h"

namespace longskim::reference {

using host::Context;

// A tensor with a row for each item, and about as many columns as an item has work.
template <class AnyOp>
Tensor extent(const AnyOp& op) {
  if constexpr (std::is_same_v<AnyOp, ops::DeltaRule>) {
    return op.batch.chunks;
  } else if constexpr (requires { op.out; }) {
    return op.out;
  } else if constexpr (requires { op.x; }) {
    return op.x;
  } else if constexpr (requires { op.scores; }) {
    return op.scores;
  } else {
    return op.history.fresh;
  }
}

// rows.cc
void run(const ops::Clear& op, const Context& context, int64_t row);
void run(const ops::Copy& op, const Context& context, int64_t row);
void run(const ops::PickRows& op, const Context& context, int64_t row);
void run(const ops::Lookup& op, const Context& context, int64_t row);
void run(const ops::Norm& op, const Context& context, int64_t row);
void run(const ops::Add& op, const Context& context, int64_t row);
void run(const ops::Glu& op, const Context& context, int64_t row);
void run(const ops::Mix& op, const Context& context, int64_t row);
void run(const ops::Softmax& op, const Context& context, int64_t row);
void run(const ops::ReadGates& op, const Context& context, int64_t row);
void run(const ops::WriteGates& op, const Context& context, int64_t row);
void run(const ops::AddMemory& op, const Context& context, int64_t row);
void run(const ops::Angles& op, const Context& context, int64_t row);
void run(const ops::Rotate& op, const Context& context, int64_t row);
void run(const ops::Hadamard& op, const Context& context, int64_t row);

// matmul.cc
void run(const ops::Matmul& op, const Context& context, int64_t row);
void run(const ops::MatmulTransposed& op, const Context& context, int64_t row);
void run(const ops::ExpertMatmul& op, const Context& context, int64_t choice);

// routing.cc
void run(const ops::ScoreExperts& op, const Context& context, int64_t row);
void run(const ops::ChooseExperts& op, const Context& context, int64_t row);
void run(const ops::ShareExperts& op, const Context& context, int64_t row);

// state.cc
void run(const ops::Encode& op, const Context& context, int64_t row);
void run(const ops::Append& op, const Context& context, int64_t row);
void run(const ops::Remember& op, const Context& context, int64_t row);
void run(const ops::Previous& op, const Context& context, int64_t row);
void run(const ops::NgramRows& op, const Context& context, int64_t row);
void run(const ops::Pool& op, const Context& context, int64_t row);
void encode_row(const RowFormat& format, const float* values, uint8_t* row);
void decode_row(const RowFormat& format, const uint8_t* row, float* values);

// recurrence.cc
void run(const ops::ShortConvolution& op, const Context& context, int64_t row);
void run(const ops::Decay& op, const Context& context, int64_t row);
void run(const ops::DeltaRule& op, const Context& context, int64_t chunk_index);

// attention.cc
void run(const ops::Select& op, const Context& context, int64_t row);
void run(const ops::Attend& op, const Context& context, int64_t row);

}  // namespace longskim::reference
