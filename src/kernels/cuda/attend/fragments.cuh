// The softmax of 16 queries, on the sums of a warp's tensor-core products. Of each 8 columns, a
// lane holds two for one query and then the same two for the query 8 later; see matrix.cuh.
#pragma once

#include "kernels/cuda/attend/share.cuh"
#include "kernels/cuda/instructions/convert.cuh"
#include "kernels/cuda/warp.cuh"

namespace longskim::cuda::attend {

inline constexpr int kWarpQueries = 16;
inline constexpr int kQueryLanes = 4;  // that hold the columns of one query

__device__ inline int own_column() { return lane_index() % kQueryLanes * 2; }

// A number for each of a lane's two queries.
using Factors = float2;

template <int kParts>
__device__ void fade(float (&sums)[kParts][4], Factors fades) {
  if (!__any_sync(kAllLanes, fades.x != 1 || fades.y != 1)) return;
#pragma unroll
  for (int part = 0; part < kParts; ++part) {
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[part][i] *= i < 2 ? fades.x : fades.y;
  }
}

// Part p of the sums belongs at column_of(p).
template <class Share, int kParts, class ColumnOf>
__device__ void write_results(const Share& share, int first_query, const float (&sums)[kParts][4],
                              Factors normalisers, const ColumnOf& column_of) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const int query = first_query + lane_index() / kQueryLanes + 8 * half;
    if (query >= share.queries()) break;
    float* result = share.result(query) + own_column();
    const float factor = half == 0 ? normalisers.x : normalisers.y;
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      *reinterpret_cast<float2*>(result + column_of(part)) = {sums[part][2 * half] * factor,
                                                              sums[part][2 * half + 1] * factor};
    }
  }
}

class WarpSoftmax {
 public:
  template <class Share>
  __device__ WarpSoftmax(const Share& share, int first_query)
      : query_(first_query + lane_index() / kQueryLanes) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      softmax_[half] = share.first_softmax(query_ + 8 * half);
      softmax_[half].total /= kQueryLanes;
    }
  }

  // Turns a tile's scores into weights, and returns what that does to the weights before them.
  template <int kParts>
  __device__ Factors weigh(float (&scores)[kParts][4], const uint8_t* first_seers) {
    if (first_seers[8 * kParts - 1] > 0) {
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const bool seen = query_ + i / 2 * 8 >= first_seers[8 * part + own_column() + i % 2];
          scores[part][i] = seen ? scores[part][i] : -INFINITY;
        }
      }
    }
    return {weigh_query<0>(scores), weigh_query<1>(scores)};
  }

  // Returns the normalisers.
  template <class Share>
  __device__ Factors finish(const Share& share, bool reports) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      softmax_[half].total = warp_sum<kQueryLanes>(softmax_[half].total);
      const int query = query_ + 8 * half;
      if (reports && own_column() == 0 && query < share.queries()) {
        share.report(query, softmax_[half]);
      }
    }
    return {softmax_[0].normaliser(), softmax_[1].normaliser()};
  }

 private:
  // The top is raised only by a score that passes it by this much, so that sums seldom need fading.
  static constexpr float kHeadroom = 8;

  template <int kHalf, int kParts>
  __device__ float weigh_query(float (&scores)[kParts][4]) {
    Softmax& softmax = softmax_[kHalf];
    float top = kNoScore;
#pragma unroll
    for (int i = 0; i < 2 * kParts; ++i) top = fmaxf(top, scores[i / 2][2 * kHalf + i % 2]);
    top = warp_max<kQueryLanes>(top);
    top = top > softmax.top + kHeadroom ? top : softmax.top;
    float total = 0;
#pragma unroll
    for (int i = 0; i < 2 * kParts; ++i) {
      float& score = scores[i / 2][2 * kHalf + i % 2];
      total += score = fast_exp2(score - top);
    }
    const float fade = fast_exp2(softmax.top - top);
    softmax = {top, softmax.total * fade + total};
    return fade;
  }

  int query_;
  Softmax softmax_[2];  // the totals are of this lane's columns alone
};

}  // namespace longskim::cuda::attend
