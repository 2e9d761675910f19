// A context-free grammar over bytes and control tokens, and a matcher for it.
#pragma once

#include <bitset>
#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

namespace longskim {

// A byte, or kFirstControl plus a control token's id.
using Symbols = std::u32string;
inline constexpr char32_t kFirstControl = 256;

Symbols as_symbols(std::string_view bytes);

// Recursion on the left is not allowed, except by a rule that is nothing but another.
class Grammar {
 public:
  struct Item {
    enum class Kind { kSymbol, kByteSet, kRule } kind;
    uint32_t value;
  };
  using Items = std::vector<Item>;

  static Items literal(const Symbols& symbols);
  static Items literal(std::string_view bytes) { return literal(as_symbols(bytes)); }

  // `ranges` is pairs of a first and a last byte.
  Items byte_in(std::string_view ranges);

  // A rule may gain alternatives after it is used. Throws BadInput once the grammar is too large.
  Items rule(const std::vector<Items>& alternatives = {});
  void add(const Items& to_rule, Items alternative);

  // From `least` to `most` times; -1 is no limit.
  Items repeat(const Items& items, int64_t least, int64_t most);

  // Removes the alternatives that can never end. False if that leaves `root` with none.
  bool prune(const Items& root);

 private:
  friend class GrammarMatcher;

  std::vector<std::vector<Items>> rules_;
  std::vector<std::bitset<256>> byte_sets_;
  size_t items_ = 0;
};

Grammar::Items operator+(Grammar::Items first, const Grammar::Items& second);

// A state stands for every stack of rules that the text so far may be in. States and steps are
// numbered as they are met, so that trying a whole vocabulary costs a look-up for each byte.
class GrammarMatcher {
 public:
  using State = int32_t;
  static constexpr State kDead = 0;

  GrammarMatcher(Grammar grammar, const Grammar::Items& root);

  State start() const { return start_; }
  bool may_end(State state) const { return state != kDead && states_[state]->front() == kEmpty; }

  // Throws Error if the text can be read in too many ways.
  State step(State state, char32_t symbol);

 private:
  struct Frame {
    const Grammar::Items* items;
    size_t next;
    int32_t below;

    bool operator<(const Frame& other) const {
      return std::tie(items, next, below) < std::tie(other.items, other.next, other.below);
    }
  };
  static constexpr int32_t kEmpty = -1;

  int32_t stack(const Frame& top);
  State settle(std::vector<int32_t> stacks);

  const Grammar grammar_;
  const Grammar::Items root_;
  std::vector<Frame> frames_;
  std::map<Frame, int32_t> stack_numbers_;
  std::map<std::vector<int32_t>, State> state_numbers_;
  std::vector<const std::vector<int32_t>*> states_;
  std::unordered_map<uint64_t, State> steps_;
  State start_;
};

}  // namespace longskim
