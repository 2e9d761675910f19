#include "engine/cache/spellings.h"

#include <xxhash.h>

#include <cstring>

namespace longskim {

// Hashes the text so far. A collision does no harm, since texts are compared before any exchange.
class Spellings::Reader {
 public:
  Reader(const Tokenizer& tokenizer, std::string_view salt)
      : tokenizer_(tokenizer), hash_(XXH3_64bits(salt.data(), salt.size())) {}

  // Whether it was a control token.
  bool read(TokenId id) {
    text_ += tokenizer_.bytes(id);
    if (tokenizer_.is_text(id)) return false;
    hash_ = XXH3_64bits_withSeed(text_.data(), text_.size(), hash_);
    text_.clear();
    return true;
  }

  std::string key() const { return fmt::format("{:016x}-", hash_); }

 private:
  const Tokenizer& tokenizer_;
  uint64_t hash_;
  std::string text_;
};

void Spellings::remember(std::string_view salt, std::span<const TokenId> tokens,
                         int64_t prompt_tokens) {
  Reader reader(tokenizer_, salt);
  int64_t start = 0;
  for (int64_t i = 0; i < prompt_tokens; ++i) {
    if (reader.read(tokens[i])) start = i + 1;
  }
  const auto ids = tokens.subspan(start);
  const std::string name =
      fmt::format("{}{:016x}.ids", reader.key(), XXH3_64bits(ids.data(), ids.size_bytes()));
  add(name, {ids.begin(), ids.end()});
  disk_.save(name, {reinterpret_cast<const char*>(ids.data()), ids.size_bytes()});
}

void Spellings::add(const std::string& name, std::vector<TokenId> ids) {
  if (replies_.contains(name)) return;
  tokens_ += std::ssize(ids);
  replies_[name] = std::move(ids);
  oldest_first_.push_back(name);
  for (; tokens_ > kMostTokensInMemory; oldest_first_.pop_front()) {
    tokens_ -= std::ssize(replies_.extract(oldest_first_.front()).mapped());
  }
}

void Spellings::fetch(const std::string& key) {
  CacheFiles* files = disk_.files();
  if (!files) return;
  const auto names = files->with_names([&](const std::set<std::string>& all) {
    return std::vector(all.lower_bound(key), all.lower_bound(key + "~"));
  });
  if (!names.empty()) files->mark_used(names);
  for (const std::string& name : names) {
    if (replies_.contains(name) || !name.ends_with(".ids")) continue;
    files->read(name, [&](std::span<const std::byte> bytes) {
      std::vector<TokenId> ids(bytes.size() / sizeof(TokenId));
      std::ranges::copy(bytes.first(ids.size() * sizeof(TokenId)),
                        reinterpret_cast<std::byte*>(ids.data()));
      add(name, std::move(ids));
      return true;
    });
  }
}

Spellings::Overlap Spellings::overlap(std::span<const TokenId> written,
                                      std::span<const TokenId> sent) const {
  Overlap found;
  std::string_view ours, theirs;  // what is left of the latest token of each
  for (size_t w = 0, s = 0;;) {
    if (ours.empty() && theirs.empty()) {
      while (w < written.size() && s < sent.size() && written[w] == sent[s]) ++w, ++s;
      found = {w, s};
    }
    if (ours.empty()) {
      if (w == written.size() || !tokenizer_.is_text(written[w])) return found;
      ours = tokenizer_.bytes(written[w++]);
    }
    if (theirs.empty()) {
      if (s == sent.size() || !tokenizer_.is_text(sent[s])) return found;
      theirs = tokenizer_.bytes(sent[s++]);
    }
    const size_t common = std::min(ours.size(), theirs.size());
    if (ours.substr(0, common) != theirs.substr(0, common)) return found;
    ours.remove_prefix(common);
    theirs.remove_prefix(common);
  }
}

std::vector<TokenId> Spellings::respell(std::string_view salt, std::span<const TokenId> prompt) {
  std::vector<TokenId> result;
  Reader reader(tokenizer_, salt);
  size_t spelled = 0;  // tokens of the prompt that the result stands for
  for (size_t i = 0; i < prompt.size(); ++i) {
    const bool may_start_a_reply = reader.read(prompt[i]);
    if (i == spelled) result.push_back(prompt[spelled++]);
    if (!may_start_a_reply || spelled != i + 1) continue;
    const std::string key = reader.key();
    fetch(key);
    std::span<const TokenId> best;
    for (auto at = replies_.lower_bound(key); at != replies_.end() && at->first.starts_with(key);
         ++at) {
      const Overlap same = overlap(at->second, prompt.subspan(i + 1));
      // Only a reply that is whole, or whole up to a marker: a message that merely starts like an
      // earlier reply keeps its own tokens.
      size_t written = same.written;
      while (written > 0 && written < at->second.size() &&
             tokenizer_.is_text(at->second[written - 1]))
        --written;
      const auto part = std::span(at->second).first(written);
      const size_t reach = i + 1 + overlap(part, prompt.subspan(i + 1)).sent;
      if (reach <= spelled) continue;
      spelled = reach;
      best = part;
    }
    result.insert(result.end(), best.begin(), best.end());
  }
  return result;
}

}  // namespace longskim
