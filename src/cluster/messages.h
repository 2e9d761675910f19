// What ranks tell each other. Rank 0 gives every other rank an Order, of one kind for all:
//
//   kOpen   A model is being loaded. Rank 0 sends the Terms, and each rank answers with an Offer.
//   kHold   Rank 0 sends each its Range of every layer. Each answers with a Fault, once loaded.
//   kRun    Rank 0 sends each a task, and each answers with a result.
//   kClose  The model is gone. This follows every kOpen in the end.
//   kEnd    The command is over.
#pragma once

#include <array>
#include <string_view>
#include <type_traits>
#include <vector>

#include "cluster/ranks.h"

namespace longskim::cluster {

struct Order {
  enum class Kind : int32_t { kOpen, kHold, kRun, kClose, kEnd };

  Kind kind;
  int32_t layer = 0;  // counting those with routed experts
  int32_t tokens = 0, choices = 0;
};

// A task is the expert of each choice, in rising order; the token of each; and a row for each
// token.
template <class Count>
constexpr Count task_words(Count tokens, Count choices, int64_t width) {
  return 2 * choices + tokens * width;
}

// A result is a row for each choice, and then the seconds that they took.
template <class Count>
constexpr Count result_words(Count choices, int64_t width) {
  return choices * width + 1;
}

// Cut short if need be.
template <size_t kBytes>
struct FixedText {
  FixedText() = default;
  explicit FixedText(std::string_view text) { text.copy(bytes.data(), kBytes - 1); }
  std::string_view view() const { return bytes.data(); }

  std::array<char, kBytes> bytes{};
};

using Fault = FixedText<2048>;  // empty if there is none

struct Terms {
  int64_t is_exact, has_drafts, in_int8;
  int64_t most_rows;  // of a step
};

struct Offer {
  int64_t room = 0;  // bytes, for experts
  FixedText<128> weights, kernels;
  Fault fault;
};

struct Range {
  int32_t first, end;
};

template <class Message>
inline constexpr int kWordsIn = sizeof(Message) / sizeof(int32_t);

template <class Message>
std::span<int32_t> as_words(std::span<Message> messages) {
  static_assert(std::is_trivially_copyable_v<Message> && sizeof(Message) % sizeof(int32_t) == 0);
  return {reinterpret_cast<int32_t*>(messages.data()), messages.size() * kWordsIn<Message>};
}

// For `words` that are cut evenly among the ranks after 0.
inline std::vector<int> even_sizes(const Ranks& ranks, std::span<const int32_t> words) {
  std::vector<int> sizes(ranks.count(), static_cast<int>(words.size()) / (ranks.count() - 1));
  sizes[0] = 0;
  return sizes;
}

// Rank 0's side. Messages are in the order of the ranks, from 1 on, and as many for each.
template <class Message>
void tell_each(Ranks& ranks, std::vector<Message> messages) {
  const std::span words = as_words(std::span(messages));
  ranks.scatter(words, even_sizes(ranks, words), Ranks::Wait::kIdle);
}

template <class Message>
void tell_all(Ranks& ranks, const Message& message) {
  tell_each(ranks, std::vector(ranks.count() - 1, message));
}

template <class Message>
std::vector<Message> hear_each(Ranks& ranks) {
  std::vector<Message> messages(ranks.count() - 1);
  const std::span words = as_words(std::span(messages));
  ranks.gather(words, even_sizes(ranks, words), Ranks::Wait::kIdle);
  return messages;
}

// The side of the others.
template <class Message>
Message hear(Ranks& ranks) {
  Message message{};
  ranks.scatter(as_words(std::span(&message, 1)), {}, Ranks::Wait::kIdle);
  return message;
}

template <class Message>
void answer(Ranks& ranks, Message message) {
  ranks.gather(as_words(std::span(&message, 1)), {}, Ranks::Wait::kIdle);
}

}  // namespace longskim::cluster
