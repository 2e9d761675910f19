// Drafts by look-up: where the latest tokens have occurred before, guess that what followed them
// then follows again. That is mostly right while a model quotes or edits its context.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "base/token.h"

namespace longskim {

// Serves one reply.
class LookupDrafter {
 public:
  LookupDrafter();

  // Appends up to `most` guesses at what follows `text`: as many as give the most tokens for the
  // time, if each adds `cost` times the time of a plain step. A text may only grow between calls.
  void draft(std::span<const TokenId> text, int64_t most, double cost, std::vector<TokenId>& out);

 private:
  static constexpr std::array<int64_t, 2> kKeyLengths = {3, 8};
  static constexpr int64_t kLongestMatch = 32;

  // How often the next token was right, after matches of about one length. Guesses are scored
  // whether or not they were drafted, so a record can recover.
  struct Record {
    double right, tried;
  };

  void take_in(std::span<const TokenId> text, bool guessing);
  Record& record_for(int64_t match);

  std::vector<int32_t> latest_;  // by the hash of some tokens, where they last ended
  std::array<Record, 4> records_ = {{{0.5, 3}, {1, 3}, {2, 3}, {2.7, 3}}};
  int64_t seen_ = 0;
  int64_t source_ = 0;  // of the next guess
  int64_t match_ = 0;   // how many tokens before the source equal those before the end
};

// What one more drafted token adds to a step, as a share of the time of a plain one.
class DraftCost {
 public:
  // Where draft lengths can change the last bits of a logit, they must not depend on the clock.
  explicit DraftCost(bool follows_the_clock = true) : follows_the_clock_(follows_the_clock) {}

  double share() const { return share_; }

  // The same for one run of a model's draft layers.
  double drafting_share() const { return drafting_share_; }
  void record_drafting(double seconds);

  // Only steps in which every sequence was decoding.
  void record(int64_t sequences, int64_t drafted, double seconds);

 private:
  static constexpr double kUsualShare = 0.2;

  bool follows_the_clock_;
  double drafting_share_ = kUsualShare / 2;
  double plain_seconds_ = 0;  // for each sequence
  double share_ = kUsualShare;
};

}  // namespace longskim
