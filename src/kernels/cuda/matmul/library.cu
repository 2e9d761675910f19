// Products of many rows. cuBLASLt takes bf16 or float32, so x and the weights are first converted
// in the workspace if they must be, the weights a slab at a time.
#include <algorithm>

#include "base/stored_values.h"
#include "kernels/cuda/blas.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/matmul/operands.cuh"

namespace longskim::cuda {
namespace {

constexpr int64_t kSlabBytes = 64 << 20;

// Writes [tokens, groups, units], and as much again of what the rounding lost if that is wanted.
struct RoundInputs {
  static constexpr int kThreads = 256;

  Product product;
  int units;
  uint4* rounded;
  uint4* remainders;

  __device__ void operator()() const {
    const int place = blockIdx.y * kThreads + threadIdx.x;
    if (place >= product.groups * units) return;
    const int first = place % units * kUnitCols;
    const float* x = product.input(blockIdx.x, place / units) + first;
    const int count = product.depth() - first;
    InputUnit unit;
    if (count >= kUnitCols && reinterpret_cast<uintptr_t>(x) % 16 == 0) {
      unit = InputUnit::load(x);
    } else {
#pragma unroll
      for (int i = 0; i < kUnitCols; ++i) unit.values[i] = i < count ? x[i] : 0;
    }
    const int64_t index = int64_t{blockIdx.x} * product.groups * units + place;
    rounded[index] = unit.packed<Bf16Operands>();
    if (remainders) remainders[index] = unit.remainder().packed<Bf16Operands>();
  }
};

// Some rows of some groups.
struct Slab {
  int first_group, groups;
  int first_row, rows;
};

// Writes [groups, rows, pitch], with a block for each row.
struct UnpackSlab {
  static constexpr int kThreads = 128;

  Product product;
  Slab slab;
  int64_t pitch;
  bool to_bf16;
  std::byte* unpacked;

  __device__ void unpack_aligned_fp8(int64_t row, uint4* out) const {
    const StoredMatrix& matrix = product.weight;
    const auto units = static_cast<int>(matrix.cols / kUnitCols);
    const auto* codes = reinterpret_cast<const uint2*>(matrix.values) + row * units;
#pragma unroll 4
    for (int unit = threadIdx.x; unit < units; unit += kThreads) {
      const uint2 words = __ldg(codes + unit);
      const float scale =
          Fp8Operands::scale(matrix, fp8_scale_index(matrix, row, unit * kUnitCols));
      const uint4 pairs = Fp8Operands::unpack({{{words.x, words.y}}}, 0, 0);
      InputUnit values;
#pragma unroll
      for (int pair = 0; pair < 4; ++pair) {
        const float2 small = unpack_bf16(word_of(pairs, pair));
        values.values[Fp8Operands::column(pair, 0)] = small.x * 0x1p120F * scale;
        values.values[Fp8Operands::column(pair, 1)] = small.y * 0x1p120F * scale;
      }
      out[unit] = values.packed<Bf16Operands>();
    }
  }

  __device__ void operator()() const {
    const StoredMatrix& matrix = product.weight;
    const int64_t row =
        product.first_row_of(slab.first_group + blockIdx.y) + slab.first_row + blockIdx.x;
    const int64_t first = (int64_t{blockIdx.y} * slab.rows + blockIdx.x) * pitch;
    if (to_bf16 && matrix.storage == Storage::kFp8 && matrix.cols % kUnitCols == 0 &&
        product.has_aligned_weights()) {
      return unpack_aligned_fp8(row, reinterpret_cast<uint4*>(unpacked + 2 * first));
    }
#pragma unroll 1
    for (int col = threadIdx.x; col < matrix.cols; col += kThreads) {
      const float value = value_at(matrix, row, col);
      if (to_bf16) {
        reinterpret_cast<uint16_t*>(unpacked)[first + col] = pack_bf16(value, 0);
      } else {
        reinterpret_cast<float*>(unpacked)[first + col] = value;
      }
    }
  }
};

struct Scratch {
  int units;      // of a piece of x
  int64_t pitch;  // of unpacked weights
  int64_t slab_bytes;
  uint4* rounded;
  uint4* remainders;
  std::byte* slab;
  std::span<std::byte> library;

  Scratch(const Product& product, Workspace& workspace)
      : units(static_cast<int>(ceil_div(product.depth(), kUnitCols))),
        pitch(round_up(product.weight.cols, kUnitCols)),
        slab_bytes(std::min(4 * pitch * product.groups * product.rows, kSlabBytes)) {
    const int64_t all_units = product.x.rows * product.groups * units;
    rounded = workspace.take<uint4>(all_units);
    remainders = product.float32 ? workspace.take<uint4>(all_units) : nullptr;
    slab = workspace.take<std::byte>(slab_bytes);
    // Room to split the depth 32 ways, which only a small result needs.
    const int64_t bytes =
        std::min<int64_t>(32 * product.out.rows * product.out.row_bytes(), 16 << 20);
    library = {workspace.take<std::byte>(bytes), static_cast<size_t>(bytes)};
  }
};

Gemm::Inputs inputs_of(const Product& product, const Target& target) {
  const Storage storage = product.weight.storage;
  if (product.float32) {
    return target.fast() && storage == Storage::kBf16 ? Gemm::Inputs::kBf16 : Gemm::Inputs::kF32;
  }
  const bool wide = storage == Storage::kF32 || storage == Storage::kF16;
  return wide ? Gemm::Inputs::kTf32 : Gemm::Inputs::kBf16;
}

// Multiplies a slab, which lies at `weights`, by the matching part of x.
void multiply_slab(const Product& product, const Scratch& scratch, const Slab& slab,
                   const Gemm::Matrices& weights, Context& context) {
  const int first_input = product.transposed ? slab.first_row : 0;
  const int first_output = product.transposed ? 0 : slab.first_row;
  Gemm gemm{
      .inputs = inputs_of(product, context.target),
      .weights = weights,
      .x = {product.input(0, slab.first_group) + first_input, product.x.pitch / 4, product.x_piece},
      .out = {product.output(0, slab.first_group) + first_output, product.out.pitch / 4,
              product.out_piece},
      .groups = slab.groups,
      .tokens = product.x.rows,
      .outputs = product.transposed ? product.weight.cols : slab.rows,
      .depth = product.transposed ? slab.rows : product.weight.cols,
      .transposed = product.transposed,
      .adds = first_input > 0,
      .workspace = scratch.library};
  const auto call = [&] {
    context.call_library(
        [gemm, blas = &context.blas](cudaStream_t stream) { blas->multiply(gemm, stream); });
  };
  if (gemm.inputs != Gemm::Inputs::kBf16) return call();
  for (const uint4* term : {scratch.rounded, scratch.remainders}) {
    if (!term) break;
    const int64_t piece = scratch.units * kUnitCols;
    gemm.x = {reinterpret_cast<const uint16_t*>(term) + slab.first_group * piece + first_input,
              product.groups * piece, piece};
    call();
    gemm.adds = true;
  }
}

}  // namespace

int64_t library_workspace_bytes(const Product& product) {
  Workspace workspace;
  [[maybe_unused]] const Scratch scratch(product, workspace);
  return workspace.used();
}

void multiply_by_library(const Product& product, Context& context) {
  const Scratch scratch(product, context.workspace);
  const StoredMatrix& matrix = product.weight;
  const bool bf16 = inputs_of(product, context.target) == Gemm::Inputs::kBf16;
  const int64_t element_bytes = bf16 ? 2 : 4;
  if (bf16) {
    launch(context, RoundInputs{product, scratch.units, scratch.rounded, scratch.remainders},
           product.x.rows, ceil_div(product.groups * scratch.units, RoundInputs::kThreads));
  }

  if (matrix.storage == (bf16 ? Storage::kBf16 : Storage::kF32) && product.has_aligned_weights()) {
    if (!bf16) run_nothing(context);  // to start the stage's clock
    const uint8_t* first = matrix.values + product.first_row * matrix.cols * element_bytes;
    return multiply_slab(product, scratch, {0, product.groups, 0, product.rows},
                         {first, matrix.cols, product.group_rows * matrix.cols}, context);
  }

  const auto most_rows = static_cast<int>(scratch.slab_bytes / (scratch.pitch * element_bytes));
  const int slab_rows = product.rows <= most_rows
                            ? product.rows
                            : static_cast<int>(std::bit_floor(static_cast<unsigned>(most_rows)));
  const int slab_groups = most_rows / slab_rows;
  for (int group = 0; group < product.groups; group += slab_groups) {
    for (int row = 0; row < product.rows; row += slab_rows) {
      const Slab slab{group, std::min(slab_groups, product.groups - group), row,
                      std::min(slab_rows, product.rows - row)};
      launch(context, UnpackSlab{product, slab, scratch.pitch, bf16, scratch.slab}, slab.rows,
             slab.groups);
      multiply_slab(product, scratch, slab,
                    {scratch.slab, scratch.pitch, slab.rows * scratch.pitch}, context);
    }
  }
}

}  // namespace longskim::cuda
