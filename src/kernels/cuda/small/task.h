// The small ops as a kernel takes them: with their weights' addresses in place of ids.
#pragma once

#include "kernels/cuda/context.h"
#include "kernels/reference/ngrams.h"

namespace longskim::cuda::small {

struct Lookup : ops::Lookup {
  StoredMatrix matrix;
};

struct Norm : ops::Norm {
  const float *weights, *biases;

  // In a thread's registers.
  static constexpr int held_packs(bool weighted) { return weighted ? 8 : 16; }
};

// The two parts of StreamGates, which the queue has made an op each.
struct ReadGates {
  Tensor z, out;
  const float *scales, *bases;
  float eps;
};

struct WriteGates {
  Tensor z, out;
  const float *scales, *bases;
  float eps;
  int streams, rounds;
};

struct Angles : ops::Angles {
  const float* radians;
};

struct ChooseExperts : ops::ChooseExperts {
  const float* biases;
};

struct ShortConvolution : ops::ShortConvolution {
  const float* weights;
};

struct Decay : ops::Decay {
  const float *biases, *log_rates;
};

struct Pool : ops::Pool {
  const float* biases;
};

struct NgramRows : ops::NgramRows {
  reference::NgramTables tables;
};

struct AddMemory : ops::AddMemory {
  const float *x_weights, *key_weights;
};

using Task =
    std::variant<ops::Clear, ops::Copy, ops::PickRows, Lookup, Norm, ops::Add, ops::Glu, ops::Mix,
                 ops::Softmax, ReadGates, WriteGates, Angles, ops::Rotate, ops::Hadamard,
                 ops::ScoreExperts, ChooseExperts, ops::ShareExperts, ops::Encode, ops::Append,
                 ops::Remember, ShortConvolution, Decay, Pool, ops::Previous, NgramRows, AddMemory>;

// Threads move this many values at once, where addresses and widths allow it.
inline constexpr int kPack = 4;

// A task's work is a grid of [rows, cols], which can be cut between any rows, and between columns
// at multiples of `grain`. Where bytes are moved, a column is four of them.
struct Shape {
  int64_t rows, cols, grain;
  int64_t threads;  // how many a row can keep busy
  bool packs;       // whether it can go by kPack values
};

Task task_of(const Op& op, const Context& context);
Shape shape_of(const Task& task);

}  // namespace longskim::cuda::small
