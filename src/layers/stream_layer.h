// A layer of DeepSeek V4 or V4.1: attention and then experts, each in a hyper-connection.
#pragma once

#include "layers/compressed_attention.h"
#include "layers/feed_forward.h"
#include "layers/residual_streams.h"

namespace longskim {

struct StreamLayer {
  HyperConnection around_attention;
  RmsNorm attention_norm;
  CompressedAttention attention;
  HyperConnection around_experts;
  RmsNorm experts_norm;
  MixtureOfExperts experts;

  // search(x, queries) files what the layer adds to a history, and returns a selection or nothing.
  template <class Search>
  void operator()(Step& step, ResidualStreams& residual, const Tensor& token_ids,
                  const Search& search, bool sees_whole_chunk = false) const {
    residual.apply(step, around_attention, [&](const Tensor& x) {
      const Queries queries = attention.ask(step, attention_norm.in_place(step, x));
      return attention.answer(step, x, queries, search(x, queries), sees_whole_chunk);
    });
    residual.apply(step, around_experts, [&](const Tensor& x) {
      return experts(step, experts_norm.in_place(step, x), token_ids);
    });
  }

  static Tensor no_search(const Tensor& /*x*/, const Queries& /*queries*/) { return {}; }
};

}  // namespace longskim
