// The delta rule's tensors as its kernels read them.
#pragma once

#include <cuda_runtime.h>

#include "kernels/access.h"
#include "kernels/ops.h"

namespace longskim::cuda::delta_rule {

// Unlike an Address, a pointer among a kernel's parameters is known to be to global memory, so
// loads through it may pass stores to shared memory.
struct Rows {
  uint8_t* first;
  uint32_t pitch;  // narrow, so that finding a row is one instruction

  static Rows of(const Tensor& tensor) {
    LONGSKIM_CHECK(tensor.pitch <= UINT32_MAX);
    return {access::pointer(tensor.address), static_cast<uint32_t>(tensor.pitch)};
  }

  __device__ Rows from(uint32_t row, uint32_t column = 0) const {
    return {first + (uint64_t{row} * pitch + column * sizeof(float)), pitch};
  }
  __device__ float* operator[](uint32_t row) const {
    return reinterpret_cast<float*>(from(row).first);
  }
  __device__ Rows from_row_before() const { return {first - pitch, pitch}; }
};

// One head of one chunk. Rows count from the chunk's first, and columns from the head's.
struct Head {
  Rows q, k, v, decay, strength, out;
  float* state;  // [key, value]
  int rows;
  bool updates_state;
};

class Operands {
 public:
  explicit Operands(const ops::DeltaRule& op)
      : batch_(op.batch),
        q_(Rows::of(op.q)),
        k_(Rows::of(op.k)),
        v_(Rows::of(op.v)),
        decay_(Rows::of(op.decay)),
        strength_(Rows::of(op.strength)),
        out_(Rows::of(op.out)),
        state_offset_(op.state.offset),
        width_(static_cast<int>(op.state.format.width)) {}

  __device__ int width() const { return width_; }

  // Every grid here is [slices of the values, heads, chunks].
  __device__ Head head_of_block() const {
    const ChunkInfo chunk = access::chunk_at(batch_, blockIdx.z);
    const int row = static_cast<int>(chunk.first_row);
    const int head = static_cast<int>(blockIdx.y), column = head * width_;
    return {
        .q = q_.from(row, column),
        .k = k_.from(row, column),
        .v = v_.from(row, column),
        .decay = decay_.from(row, column),
        .strength = strength_.from(row, head),
        .out = out_.from(row, column),
        .state = access::pointer<float>(chunk.carries + state_offset_) + int64_t{column} * width_,
        .rows = static_cast<int>(chunk.rows),
        .updates_state = chunk.updates_carries != 0};
  }

 private:
  Batch batch_;
  Rows q_, k_, v_, decay_, strength_, out_;
  int64_t state_offset_;
  int width_;
};

}  // namespace longskim::cuda::delta_rule
