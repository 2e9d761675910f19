#include "engine/drafts.h"

#include <algorithm>
#include <bit>

namespace longskim {
namespace {

constexpr int kHashBits = 18;

// A collision costs a guess at worst, since every match is checked.
size_t hash_of(std::span<const TokenId> tokens) {
  uint64_t hash = 0;
  for (const TokenId token : tokens) hash = (hash + token + 1) * 0x9E3779B97F4A7C15;
  return hash >> (64 - kHashBits);
}

}  // namespace

LookupDrafter::LookupDrafter() : latest_(1 << kHashBits) {}

// Lengths of 3 and 4, up to 8, up to 16, and more.
LookupDrafter::Record& LookupDrafter::record_for(int64_t match) {
  const int doublings = static_cast<int>(std::bit_width<uint64_t>(match - 1));
  return records_[std::clamp<int>(doublings - 2, 0, records_.size() - 1)];
}

// Takes in the last token of `text`.
void LookupDrafter::take_in(std::span<const TokenId> text, bool guessing) {
  constexpr double kMemory = 0.97;
  const int64_t end = std::ssize(text);
  if (match_ >= kKeyLengths[0]) {
    const bool right = text[source_++] == text.back();
    Record& record = record_for(match_);
    record = {kMemory * record.right + right, kMemory * record.tried + 1};
    match_ = right ? std::min(match_ + 1, kLongestMatch) : 0;
  }
  for (const int64_t length : kKeyLengths) {
    if (length > end) break;
    int32_t& latest = latest_[hash_of(text.last(length))];
    if (latest == end) continue;  // both keys have one hash, and the text would match itself
    int64_t match = 0;
    while (guessing && match < std::min<int64_t>(latest, kLongestMatch) &&
           text[latest - 1 - match] == text[end - 1 - match]) {
      ++match;
    }
    if (match >= length && match > match_) {
      source_ = latest;
      match_ = match;
    }
    latest = static_cast<int32_t>(end);
  }
}

void LookupDrafter::draft(std::span<const TokenId> text, int64_t most, double cost,
                          std::vector<TokenId>& out) {
  // How well the prompt repeats itself says little about the reply.
  const int64_t first_guess = seen_ == 0 ? std::ssize(text) : 0;
  while (seen_ < std::ssize(text)) {
    ++seen_;
    take_in(text.first(seen_), seen_ >= first_guess);
  }
  if (match_ == 0) return;

  const int64_t period = seen_ - source_;  // a guess that reaches the end goes round again
  double all_right = 1;
  double tokens = 1;
  for (int64_t count = 0; count < most; ++count) {
    const Record& record = record_for(match_ + count);
    all_right *= record.right / record.tried;
    if (all_right / cost <= tokens / (1 + cost * count)) break;
    tokens += all_right;
    out.push_back(text[source_ + count % period]);
  }
}

void DraftCost::record_drafting(double seconds) {
  if (plain_seconds_ > 0) drafting_share_ += 0.1 * (seconds / plain_seconds_ - drafting_share_);
}

void DraftCost::record(int64_t sequences, int64_t drafted, double seconds) {
  if (!follows_the_clock_) return;
  if (drafted == 0) {
    const double each = seconds / sequences;
    plain_seconds_ += (plain_seconds_ == 0 ? 1 : 0.2) * (each - plain_seconds_);
    share_ += 0.002 * (kUsualShare - share_);  // so that one bad spell does not end drafts for good
  } else if (plain_seconds_ > 0) {
    const double share = (seconds / plain_seconds_ - sequences) / drafted;
    share_ += 0.1 * (std::clamp(share, 0.02, 1.5) - share_);
  }
}

}  // namespace longskim
