// Products that round nothing: for `exact`, for odd shapes, and for matrices too thin for tiles.
#include <type_traits>

#include "base/stored_values.h"
#include "kernels/cuda/instructions/copy.cuh"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/matmul/product.h"
#include "kernels/cuda/warp.cuh"

namespace longskim::cuda {
namespace {

// A thread for each result.
struct PlainProduct {
  static constexpr int kThreads = 128;

  Product product;

  __device__ void operator()() const {
    const int64_t index = int64_t{blockIdx.x} * kThreads + threadIdx.x;
    const int outputs = product.outputs();
    if (index >= product.out.rows * outputs) return;
    const auto out_row = static_cast<int>(index / outputs);
    const auto output = static_cast<int>(index % outputs);
    const int group = blockIdx.y;
    const StoredMatrix matrix = product.matrix(out_row);
    if (!matrix.values) return;

    const float* x = product.input(out_row, group);
    const int64_t first_row = product.first_row_of(group);
    float sum = 0;
#pragma unroll 1
    for (int i = 0; i < product.depth(); ++i) {
      const int row = product.transposed ? i : output;
      sum = fmaf(value_at(matrix, first_row + row, product.transposed ? output : i), x[i], sum);
    }
    product.output(out_row, group)[output] = sum;
  }
};

// Four neighbours in a row of weights. They stay packed until used, so that many loads can be in
// flight.
template <Storage kStorage>
struct Quad {
  using Bits = std::conditional_t<
      kStorage == Storage::kF32, uint4,
      std::conditional_t<kStorage == Storage::kFp8, uint32_t,
                         std::conditional_t<has_four_bits(kStorage), uint16_t, uint2>>>;
  static constexpr bool kScaled = kStorage == Storage::kFp8 || has_four_bits(kStorage);

  Bits bits;
  float scale;

  __device__ void load(const StoredMatrix& matrix, int64_t row, int col) {
    bits = __ldg(reinterpret_cast<const Bits*>(matrix.values) + row * (matrix.cols / 4) + col / 4);
    const int64_t index = has_four_bits(kStorage) ? (row * matrix.cols + col) / kFp4Block
                                                  : fp8_scale_index(matrix, row, col);
    if constexpr (kStorage == Storage::kInt4) {
      scale = from_bf16(__ldg(reinterpret_cast<const uint16_t*>(matrix.scales) + index));
    } else if constexpr (kScaled) {
      scale = matrix.scale_storage == Storage::kF32
                  ? __ldg(reinterpret_cast<const float*>(matrix.scales) + index)
                  : from_e8m0(__ldg(matrix.scales + index));
    }
  }

  __device__ float operator[](int i) const {
    if constexpr (kStorage == Storage::kF32) {
      return __uint_as_float(i < 2 ? (i == 0 ? bits.x : bits.y) : (i == 2 ? bits.z : bits.w));
    } else if constexpr (kStorage == Storage::kFp8) {
      return Fp8::decode(bits >> 8 * i & 0xFF) * scale;
    } else if constexpr (kStorage == Storage::kFp4) {
      return Fp4::decode(bits >> 4 * i & 0xF) * scale;
    } else if constexpr (kStorage == Storage::kInt4) {
      return static_cast<float>((bits >> 4 * i & 0xF) - 8) * scale;
    } else {
      const uint16_t half = (i < 2 ? bits.x : bits.y) >> 16 * (i % 2);
      return kStorage == Storage::kBf16 ? from_bf16(half) : Fp16::decode(half);
    }
  }
};

// A block for each result. A router's or a hyper-connection's row is in registers before x is
// ready.
template <Storage kStorage>
struct DotProduct {
  static constexpr int kThreads = kStorage == Storage::kF32 ? 512 : 256;
  static constexpr int kBlocksPerSm = kStorage == Storage::kBf16 ? 4 : 1;
  static constexpr int kQuads = Quad<kStorage>::kScaled ? 2 : 8;  // in flight, in each thread
  struct Shared {
    float sums[kThreads / kWarp];
  };

  Product product;

  __device__ void operator()(const Turn& turn) const {
    const int out_row = blockIdx.y;
    const int group = blockIdx.z;
    if (product.experts) await_inputs(turn);
    const StoredMatrix matrix = product.matrix(out_row);
    if (product.experts && !matrix.values) return;
    const int64_t row = product.first_row_of(group) + blockIdx.x;
    const float* x = product.input(out_row, group);
    const auto depth = static_cast<int>(matrix.cols);

    float sum = 0;
#pragma unroll 1
    for (int first = 0; first < depth; first += 4 * kThreads * kQuads) {
      const auto col = [&](int i) { return first + 4 * (i * kThreads + int(threadIdx.x)); };
      Quad<kStorage> weights[kQuads] = {};
      float4 inputs[kQuads] = {};
#pragma unroll
      for (int i = 0; i < kQuads; ++i) {
        if (col(i) < depth) weights[i].load(matrix, row, col(i));
      }
      if (first == 0 && !product.experts) await_inputs(turn);
#pragma unroll
      for (int i = 0; i < kQuads; ++i) {
        if (col(i) < depth) inputs[i] = *reinterpret_cast<const float4*>(x + col(i));
      }
#pragma unroll
      for (int i = 0; i < kQuads; ++i) {
        sum += fmaf(weights[i][0], inputs[i].x, weights[i][1] * inputs[i].y) +
               fmaf(weights[i][2], inputs[i].z, weights[i][3] * inputs[i].w);
      }
    }

    auto& sums = shared<Shared>().sums;
    sum = warp_sum(sum);
    if (lane_index() == 0) sums[warp_index()] = sum;
    __syncthreads();
    if (threadIdx.x != 0) return;
#pragma unroll
    for (int warp = 1; warp < kThreads / kWarp; ++warp) sum += sums[warp];
    product.output(out_row, group)[blockIdx.x] = sum;
  }
};

// The transposed product. A block holds a square of one group's weights in registers, with lanes
// across its columns and warps down its rows, and passes the tokens over it one by one.
template <Storage kStorage>
struct ColumnProduct {
  static constexpr int kThreads = 256;
  static constexpr int kBlocksPerSm = 2;
  static constexpr int kWarps = kThreads / kWarp;
  static constexpr int kSide = 4 * kWarp;
  static constexpr int kWarpRows = kSide / kWarps;
  struct Shared {
    alignas(16) float x[kFewTokens][kSide];
    alignas(16) float sums[kWarps][kSide];
  };

  Product product;
  int first_row;  // within a group. Later squares add to out

  __device__ void operator()(const Turn& turn) const {
    auto& [x, sums] = shared<Shared>();
    const int group = blockIdx.y;
    const int first_col = blockIdx.x * kSide;
    const int col = first_col + 4 * lane_index();
    const int warp_row = warp_index() * kWarpRows;
    const auto tokens = static_cast<int>(product.x.rows);

    Quad<kStorage> weights[kWarpRows] = {};
#pragma unroll
    for (int i = 0; i < kWarpRows; ++i) {
      const int row = first_row + warp_row + i;
      if (row < product.rows && col < product.weight.cols) {
        weights[i].load(product.weight, product.first_row_of(group) + row, col);
      }
    }
    await_inputs(turn);
    const int own_row = first_row + threadIdx.x % kSide;
#pragma unroll 1
    for (int token = threadIdx.x / kSide; token < tokens; token += kThreads / kSide) {
      const bool valid = own_row < product.rows;
      copy_async<4>(
          &x[token][threadIdx.x % kSide],
          access::row_of(product.x, token) + group * product.x_piece + (valid ? own_row : 0),
          valid);
    }
    commit_copies();
    await_copies<0>();

#pragma unroll 1
    for (int token = 0; token < tokens; ++token) {
      __syncthreads();
      float own[4] = {};
#pragma unroll
      for (int i = 0; i < kWarpRows; ++i) {
#pragma unroll
        for (int j = 0; j < 4; ++j) own[j] = fmaf(weights[i][j], x[token][warp_row + i], own[j]);
      }
      reinterpret_cast<float4*>(sums[warp_index()])[lane_index()] = {own[0], own[1], own[2],
                                                                     own[3]};
      __syncthreads();
      if (threadIdx.x >= kSide || first_col + threadIdx.x >= product.weight.cols) continue;
      float& out = product.output(token, group)[first_col + threadIdx.x];
      float sum = first_row == 0 ? 0 : out;
#pragma unroll
      for (int warp = 0; warp < kWarps; ++warp) sum += sums[warp][threadIdx.x];
      out = sum;
    }
  }
};

template <Storage kStorage>
void launch_dots(const Product& product, Context& context) {
  launch(context, DotProduct<kStorage>{product}, product.rows, product.out.rows, product.groups);
}

template <Storage kStorage>
void launch_columns(const Product& product, Context& context) {
  using Kernel = ColumnProduct<kStorage>;
  for (int row = 0; row < product.rows; row += Kernel::kSide) {
    launch(context, Kernel{product, row}, ceil_div(product.weight.cols, Kernel::kSide),
           product.groups);
  }
}

}  // namespace

void multiply_plainly(const Product& product, Context& context) {
  launch(context, PlainProduct{product},
         ceil_div(product.out.rows * product.outputs(), PlainProduct::kThreads), product.groups);
}

void multiply_by_dots(const Product& product, Context& context) {
  switch (product.weight.storage) {
    case Storage::kF32:
      return launch_dots<Storage::kF32>(product, context);
    case Storage::kF16:
      return launch_dots<Storage::kF16>(product, context);
    case Storage::kBf16:
      return launch_dots<Storage::kBf16>(product, context);
    case Storage::kFp8:
      return launch_dots<Storage::kFp8>(product, context);
    case Storage::kInt4:
      return launch_dots<Storage::kInt4>(product, context);
    default:
      return launch_dots<Storage::kFp4>(product, context);
  }
}

void multiply_by_columns(const Product& product, Context& context) {
  if (product.weight.storage == Storage::kBf16) {
    launch_columns<Storage::kBf16>(product, context);
  } else {
    launch_columns<Storage::kFp8>(product, context);
  }
}

}  // namespace longskim::cuda
