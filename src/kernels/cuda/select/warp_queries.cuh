// Index queries on the int8 tensor cores. A warp keeps its queries in registers, as the columns of
// its products, and keys pass through as their rows. The columns are ordered so that all those of a
// lane are heads of one query, which it sums by itself.
#pragma once

#include "kernels/cuda/instructions/grid.cuh"
#include "kernels/cuda/instructions/matrix.cuh"
#include "kernels/cuda/select/key_runs.cuh"
#include "kernels/reference/scalars.h"

namespace longskim::cuda {

// Integer sums start at the bits of 6.0, where floats are 2^-21 apart. No sum reaches 2^21 in size,
// so the result, read as a float, is 6 + sum / 2^21. Subtracting 6 with saturation then does the
// work of both the slow conversion to float and the ReLU, exactly.
inline constexpr float kSumOrigin = 6;
inline constexpr float kSumUnits = 0x1p21F;

inline constexpr int kHeadWords = kTensorKeyWidth / 4;

// Query heads, rounded to 7 bits.
struct RoundedHeads {
  uint32_t* codes;  // [heads, kHeadWords]
  float* weights;   // [heads], with the codes' scale and kSumUnits in them

  // A block rounds the heads of one row.
  template <int kHeads>
  __device__ void fill(const ops::Select& op, int64_t row) const {
    constexpr int kLanes = kTileKeys / kHeads;
    constexpr int kWords = kHeadWords / kLanes;
    const int head = static_cast<int>(threadIdx.x) / kLanes;
    const int first = head * kHeadWords + lane_index() % kLanes;
    const float weight = access::row_of(op.head_weights, row)[head];
    float4 values[kWords];
    float largest = 0;
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      const float4 four = values[i] = access::row_of<float4>(op.queries, row)[first + i * kLanes];
      largest = fmaxf(
          largest, fmaxf(fmaxf(fabsf(four.x), fabsf(four.y)), fmaxf(fabsf(four.z), fabsf(four.w))));
    }
    largest = warp_max<kLanes>(largest);
    const reference::Quantizer quantizer(&largest, 1, 63);
    const auto pair = [&](float low, float high) {
      return __byte_perm(__float2int_rn(low * quantizer.inverse),
                         __float2int_rn(high * quantizer.inverse), 0x40);
    };
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      codes[first + i * kLanes] =
          __byte_perm(pair(values[i].x, values[i].y), pair(values[i].z, values[i].w), 0x5410);
    }
    if (lane_index() % kLanes == 0) weights[head] = weight * quantizer.scale * kSumUnits;
  }

  __device__ RoundedHeads from(int64_t head) const {
    return {codes + head * kHeadWords, weights + head};
  }
};

// Consecutive heads, of which the lanes with t = lane % 4 sum the t-th kLaneHeads.
template <int kLaneHeads>
class WarpQueries {
 public:
  // The weights stay in shared memory, padded so that the four quarters use different banks.
  struct alignas(16) Weights {
    float of_quarter[4][kLaneHeads + 4];
  };

  // Heads from `count` on belong to no row, and repeat the last.
  __device__ WarpQueries(const RoundedHeads& heads, int first, int count, Weights& weights)
      : weights_(reinterpret_cast<const float4*>(weights.of_quarter[lane_index() % 4])) {
    const int column = lane_index() / 4;
    const int quarter = lane_index() % 4;
#pragma unroll
    for (int product = 0; product < kProducts; ++product) {
      const int head = min(first + column / 2 * kLaneHeads + 2 * product + column % 2, count - 1);
      const auto* words = reinterpret_cast<const uint4*>(heads.from(head).codes) + 2 * quarter;
      codes_[product][0] = words[0];
      codes_[product][1] = words[1];
    }
#pragma unroll
    for (int i = 0; i < 4 * kLaneHeads / kWarp; ++i) {
      const int head = i * kWarp + lane_index();
      weights.of_quarter[head / kLaneHeads][head % kLaneHeads] =
          heads.weights[min(first + head, count - 1)];
    }
    __syncwarp();
  }

  // The lane's share of the scores of two keys, rows g and g + 8 of the products.
  __device__ float2 score(const LaneKey& upper, const LaneKey& lower) const {
    constexpr int kTogether = 4;  // products that hide each other's latency
    constexpr int kOrigin = std::bit_cast<int>(kSumOrigin);
    float2 total{0, 0};
#pragma unroll
    for (int first = 0; first < kProducts; first += kTogether) {
      limit_interleaving();
      int sums[kTogether][4];
#pragma unroll
      for (auto& four : sums) four[0] = four[1] = four[2] = four[3] = kOrigin;
#pragma unroll
      for (int step = 0; step < kLaneWords / 2; ++step) {
        const uint32_t keys[4] = {upper.words[2 * step], lower.words[2 * step],
                                  upper.words[2 * step + 1], lower.words[2 * step + 1]};
#pragma unroll
        for (int i = 0; i < kTogether; ++i) {
          const uint4& codes = codes_[first + i][step / 2];
          mma_int8(sums[i], keys, step % 2 ? codes.z : codes.x, step % 2 ? codes.w : codes.y);
        }
      }
#pragma unroll
      for (int i = 0; i < kTogether; i += 2) {
        const float4 weights = weights_[(first + i) / 2];
        add_heads(total, sums[i], weights.x, weights.y);
        add_heads(total, sums[i + 1], weights.z, weights.w);
      }
    }
    // Fusing these into a later sum would score equal keys differently in different lanes.
    return {__fmul_rn(total.x, upper.scale), __fmul_rn(total.y, lower.scale)};
  }

 private:
  static constexpr int kProducts = kLaneHeads / 2;

  static __device__ float rectified(int sum) {
    return __saturatef(__int_as_float(sum) - kSumOrigin);
  }

  static __device__ void add_heads(float2& total, const int (&sums)[4], float even, float odd) {
    total.x = fmaf(odd, rectified(sums[1]), fmaf(even, rectified(sums[0]), total.x));
    total.y = fmaf(odd, rectified(sums[3]), fmaf(even, rectified(sums[2]), total.y));
  }

  uint4 codes_[kProducts][2];
  const float4* weights_;
};

}  // namespace longskim::cuda
