// What an agent's conversation would cost at a hosted API.
#pragma once

#include <algorithm>
#include <cstdint>

namespace longskim {

// For a million tokens, in any currency.
struct Prices {
  double input, output, cached_input;
};

// The conversation grows by an equal part each turn, until it fills the context. A reply takes at
// most half of that part. A hit covers the whole prompt of the turn before, and not its reply.
struct HostedCost {
  HostedCost(const Prices& prices, int64_t context, int64_t turn_count, int64_t longest_reply)
      : turns(turn_count) {
    const int64_t reply = std::min(longest_reply, context / turns / 2);
    for (int64_t turn = 1; turn <= turns; ++turn) input_tokens += context * turn / turns - reply;
    cached_tokens = input_tokens - (context - reply);
    output_tokens = turns * reply;
    without_hits = (input_tokens * prices.input + output_tokens * prices.output) / 1e6;
    with_hits = without_hits - cached_tokens * (prices.input - prices.cached_input) / 1e6;
  }

  int64_t turns;
  int64_t input_tokens = 0, cached_tokens, output_tokens;
  double without_hits, with_hits;
};

}  // namespace longskim
