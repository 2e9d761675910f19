// Names for the prefixes of some tokens, the same in RAM and on disk: "PARENT-COUNT-KEY". PARENT is
// the key of the whole pages before the last, and KEY a hash of that and the last COUNT tokens. So
// sorted names are a tree, in which a page's children lie together.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "base/token.h"

namespace longskim {

class PrefixNames {
 public:
  // The tokens must outlive it. Prefixes under different salts have nothing in common.
  PrefixNames(std::string_view salt, std::span<const TokenId> tokens, int64_t page_tokens);

  int64_t size() const { return std::ssize(tokens_); }
  int64_t page_tokens() const { return page_tokens_; }

  // Of the first `position` tokens, which must be at least one.
  std::string name(int64_t position) const;

  // The tokens of one page, and what the names of all prefixes that end in it start with.
  std::span<const TokenId> page(int64_t index) const;
  const std::string& parent_of_page(int64_t index) const { return keys_[index]; }

  // The positions, ascending, whose names are in a sorted set or map, followed by `suffix`.
  template <class Sorted>
  std::vector<int64_t> positions_in(const Sorted& names, std::string_view suffix = "") const {
    std::vector<int64_t> found;
    for (int64_t index = 0; index * page_tokens_ < size(); ++index) {
      for (auto at = names.lower_bound(keys_[index]);
           at != names.end() && name_at(*at).starts_with(keys_[index]); ++at) {
        const int64_t position = position_of(name_at(*at), index, suffix);
        if (position > 0) found.push_back(position);
      }
    }
    std::ranges::sort(found);
    return found;
  }

 private:
  static const std::string& name_at(const std::string& name) { return name; }
  template <class Value>
  static const std::string& name_at(const std::pair<const std::string, Value>& item) {
    return item.first;
  }

  // 0 unless that is the name of a prefix that ends in this page.
  int64_t position_of(const std::string& candidate, int64_t index, std::string_view suffix) const;

  std::span<const TokenId> tokens_;
  int64_t page_tokens_;
  std::vector<std::string> keys_;  // of the salt, and then of each whole page
};

}  // namespace longskim
