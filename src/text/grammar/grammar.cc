#include "text/grammar/grammar.h"

#include <algorithm>
#include <functional>
#include <set>

#include "base/error.h"

namespace longskim {
namespace {

using Items = Grammar::Items;
using ItemKind = Grammar::Item::Kind;

constexpr size_t kMostItems = 1 << 20;
constexpr size_t kMostReadings = 1 << 14;

}  // namespace

Symbols as_symbols(std::string_view bytes) {
  Symbols symbols;
  for (const unsigned char byte : bytes) symbols += byte;
  return symbols;
}

Items operator+(Items first, const Items& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Items Grammar::literal(const Symbols& symbols) {
  Items items;
  for (const char32_t symbol : symbols) items.push_back({ItemKind::kSymbol, symbol});
  return items;
}

Items Grammar::byte_in(std::string_view ranges) {
  std::bitset<256>& set = byte_sets_.emplace_back();
  const Symbols bounds = as_symbols(ranges);
  for (size_t i = 0; i < bounds.size(); i += 2) {
    for (char32_t byte = bounds[i]; byte <= bounds[i + 1]; ++byte) set.set(byte);
  }
  return {{ItemKind::kByteSet, static_cast<uint32_t>(byte_sets_.size() - 1)}};
}

Items Grammar::rule(const std::vector<Items>& alternatives) {
  Items made = {{ItemKind::kRule, static_cast<uint32_t>(rules_.size())}};
  rules_.emplace_back();
  for (const Items& alternative : alternatives) add(made, alternative);
  return made;
}

void Grammar::add(const Items& to_rule, Items alternative) {
  items_ += alternative.size() + 1;
  if (items_ > kMostItems)
    throw BadInput("the schema is too large to enforce. Send a smaller one.");
  rules_[to_rule[0].value].push_back(std::move(alternative));
}

Items Grammar::repeat(const Items& items, int64_t least, int64_t most) {
  if (most >= 0 && most < least) return rule();
  Items rest = rule({{}});
  if (most < 0) add(rest, items + rest);
  for (int64_t i = least; i < most; ++i) rest = rule({{}, items + rest});
  for (int64_t i = 0; i < least; ++i) rest = rule({items + rest});
  return rest;
}

bool Grammar::prune(const Items& root) {
  std::vector<bool> ends(rules_.size());
  const auto can_end = [&](const Items& items) {
    return std::ranges::all_of(items,
                               [&](Item i) { return i.kind != ItemKind::kRule || ends[i.value]; });
  };
  for (bool grew = true; grew;) {
    grew = false;
    for (size_t rule = 0; rule < rules_.size(); ++rule) {
      if (!ends[rule] && std::ranges::any_of(rules_[rule], can_end)) grew = ends[rule] = true;
    }
  }
  for (std::vector<Items>& alternatives : rules_) std::erase_if(alternatives, std::not_fn(can_end));
  return can_end(root);
}

GrammarMatcher::GrammarMatcher(Grammar grammar, const Items& root)
    : grammar_(std::move(grammar)), root_(root) {
  settle({});
  start_ = settle({stack({&root_, 0, kEmpty})});
}

// A finished frame is dropped at once, so recursion on the right takes no room.
int32_t GrammarMatcher::stack(const Frame& top) {
  if (top.next == top.items->size()) return top.below;
  const auto [at, is_new] = stack_numbers_.try_emplace(top, frames_.size());
  if (is_new) frames_.push_back(top);
  return at->second;
}

// Opens rules until each stack waits for a symbol.
GrammarMatcher::State GrammarMatcher::settle(std::vector<int32_t> stacks) {
  std::set<int32_t> seen;
  std::vector<int32_t> waiting;
  while (!stacks.empty()) {
    const int32_t number = stacks.back();
    stacks.pop_back();
    if (!seen.insert(number).second) continue;
    if (seen.size() > kMostReadings)
      throw Error("the schema has too many overlapping alternatives");
    if (number == kEmpty ||
        (*frames_[number].items)[frames_[number].next].kind != ItemKind::kRule) {
      waiting.push_back(number);
      continue;
    }
    const Frame top = frames_[number];
    const int32_t rest = stack({top.items, top.next + 1, top.below});
    for (const Items& alternative : grammar_.rules_[(*top.items)[top.next].value]) {
      stacks.push_back(stack({&alternative, 0, rest}));
    }
  }
  std::ranges::sort(waiting);
  const auto [at, is_new] = state_numbers_.try_emplace(std::move(waiting), states_.size());
  if (is_new) states_.push_back(&at->first);
  return at->second;
}

GrammarMatcher::State GrammarMatcher::step(State state, char32_t symbol) {
  if (state == kDead) return kDead;
  const uint64_t key = static_cast<uint64_t>(state) << 32 | symbol;
  if (const auto known = steps_.find(key); known != steps_.end()) return known->second;
  std::vector<int32_t> moved;
  for (const int32_t number : *states_[state]) {
    if (number == kEmpty) continue;
    const Frame top = frames_[number];
    const Grammar::Item item = (*top.items)[top.next];
    const bool fits = item.kind == ItemKind::kSymbol
                          ? item.value == symbol
                          : symbol < kFirstControl && grammar_.byte_sets_[item.value][symbol];
    if (fits) moved.push_back(stack({top.items, top.next + 1, top.below}));
  }
  return steps_[key] = settle(std::move(moved));
}

}  // namespace longskim
