#include "engine/cache/prefix_names.h"

#include <fmt/core.h>

#include <cstdlib>

#include "checkpoint/hub/digest.h"

namespace longskim {
namespace {

constexpr size_t kKeyDigits = 32;

// SHA-256, so that no prompt can be made to take another's state.
std::string key_after(std::string parent, std::span<const TokenId> tokens) {
  parent.append(reinterpret_cast<const char*>(tokens.data()), tokens.size_bytes());
  return hub::sha256(parent).substr(0, kKeyDigits);
}

}  // namespace

PrefixNames::PrefixNames(std::string_view salt, std::span<const TokenId> tokens,
                         int64_t page_tokens)
    : tokens_(tokens),
      page_tokens_(page_tokens),
      keys_{key_after(fmt::format("salt {}", salt), {})} {
  for (int64_t index = 0; (index + 1) * page_tokens <= size(); ++index) {
    keys_.push_back(key_after(keys_.back(), page(index)));
  }
}

std::span<const TokenId> PrefixNames::page(int64_t index) const {
  const int64_t start = index * page_tokens_;
  return tokens_.subspan(start, std::min(page_tokens_, size() - start));
}

std::string PrefixNames::name(int64_t position) const {
  const int64_t index = (position - 1) / page_tokens_;
  const int64_t count = position - index * page_tokens_;
  return fmt::format(
      "{}-{}-{}", keys_[index], count,
      count == page_tokens_ ? keys_[index + 1] : key_after(keys_[index], page(index).first(count)));
}

int64_t PrefixNames::position_of(const std::string& candidate, int64_t index,
                                 std::string_view suffix) const {
  if (candidate.size() <= kKeyDigits || !candidate.ends_with(suffix)) return 0;
  const int64_t count = std::strtoll(candidate.c_str() + kKeyDigits + 1, nullptr, 10);
  if (count < 1 || count > std::ssize(page(index))) return 0;
  const int64_t position = index * page_tokens_ + count;
  return candidate == name(position).append(suffix) ? position : 0;
}

}  // namespace longskim
