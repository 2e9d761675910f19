// The first part of a chunked step: keys and queries times products of decays.
#pragma once

#include "kernels/cuda/delta_rule/operands.cuh"
#include "kernels/cuda/delta_rule/step.cuh"

namespace longskim::cuda::delta_rule {

// A thread that serves one of the key's channels. It loads a step ahead.
class Decayer {
 public:
  __device__ Decayer(const Head& head, int channel)
      : channel_(channel),
        rows_(head.rows),
        q_rows_(head.q.from(0, channel).from_row_before()),
        k_rows_(head.k.from(0, channel)),
        decay_rows_(head.decay.from(0, channel)) {
    fetch_half(0, 0);
    fetch_half(0, 1);
  }

  __device__ void prepare(int first_row, Level (&levels)[kLevels], Step& step) {
    // Each is decayed to an end of its token's run. A run's whole decay is at its first token.
    float keys[kStepTokens], queries[kStepTokens], written[kStepTokens], decay[kStepTokens];
#pragma unroll
    for (int token = 0; token < kStepTokens; ++token) {
      keys[token] = k_[token] * decay_[token];
      queries[token] = q_[token];
      written[token] = k_[token];
      decay[token] = decay_[token];
    }

#pragma unroll
    for (int level = 0; level < kLevels; ++level) {
      float readers[kStepTokens], writers[8];
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int reader = reader_at(level, i), writer = writer_at(level, i);
        readers[i] = keys[reader];
        readers[8 + i] = queries[reader];
        writers[i] = written[writer];

        // Joins the two runs into one.
        const int run = 1 << level, first = writer / run * run;
        keys[reader] *= decay[first];
        queries[reader] *= decay[first];
        written[writer] *= decay[first + run];
        if (writer == first + run - 1) decay[first] *= decay[first + run];
      }
      levels[level].readers.set_row(channel_, readers);
      levels[level].writers[channel_] = pack_octet(writers);
      if (level == 0) fetch_half(first_row + kStepTokens, 0);  // as registers fall free
    }

    step.keys.set_row(channel_, keys);
    step.queries.set_row(channel_, queries);
    step.written_keys.set_row(channel_, written);
    step.decay[channel_] = decay[0];
    fetch_half(first_row + kStepTokens, 1);
  }

 private:
  // Tokens past the end change nothing.
  __device__ void fetch_half(int first_row, int half) {
    const int left = rows_ - first_row;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int token = 8 * half + i;
      k_[token] = token < left ? *k_rows_[i] : 0;
      decay_[token] = token < left ? *decay_rows_[i] : 1;
      q_[token] = token <= left && (token > 0 || first_row > 0) ? *q_rows_[i] : 0;
    }
    q_rows_ = q_rows_.from(8);
    k_rows_ = k_rows_.from(8);
    decay_rows_ = decay_rows_.from(8);
  }

  const int channel_, rows_;
  Rows q_rows_, k_rows_, decay_rows_;  // those not yet fetched
  float q_[kStepTokens], k_[kStepTokens], decay_[kStepTokens];
};

}  // namespace longskim::cuda::delta_rule
