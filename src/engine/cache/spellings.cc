#include "engine/cache/spellings.h"

#include <xxhash.h>

#include <algorithm>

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

void Spellings::remember(std::string_view salt, std::span<const TokenId> prompt,
                         std::span<const TokenId> reply, std::span<const TokenId> returned) {
  Reader reader(tokenizer_, salt);
  size_t start = 0;
  for (size_t i = 0; i < prompt.size(); ++i) {
    if (reader.read(prompt[i])) start = i + 1;
  }
  const auto tail = prompt.subspan(start);
  std::vector<TokenId> record = {static_cast<TokenId>(tail.size() + reply.size())};
  for (const auto ids : {tail, reply, tail, returned.empty() ? reply : returned}) {
    record.insert(record.end(), ids.begin(), ids.end());
  }
  std::string bytes(reinterpret_cast<const char*>(record.data()), record.size() * sizeof(TokenId));
  const std::string name =
      fmt::format("{}{:016x}.ids", reader.key(), XXH3_64bits(bytes.data(), bytes.size()));
  add(name, std::move(record));
  disk_.save(name, std::move(bytes));
}

void Spellings::add(const std::string& name, std::vector<TokenId> ids) {
  if (replies_.contains(name)) return;
  tokens_ += std::ssize(ids);
  replies_[name] = std::move(ids);
  oldest_first_.push_back(name);
  for (; tokens_ > kMostTokensInMemory || replies_.size() > kMostRepliesInMemory;
       oldest_first_.pop_front()) {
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
      if (ids.empty() || ids[0] < 0 || ids[0] >= std::ssize(ids)) return false;
      const auto is_unknown = [&](TokenId id) { return id < 0 || id >= vocabulary_; };
      if (std::any_of(ids.begin() + 1, ids.end(), is_unknown)) return false;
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

// The whole reply, or else its parts up to a marker, such as its reasoning. A message that merely
// starts like an earlier reply keeps its own tokens.
Spellings::Overlap Spellings::exchange(std::span<const TokenId> record,
                                       std::span<const TokenId> sent) const {
  const auto generated = record.subspan(1, record[0]);
  const auto returned = record.subspan(1 + generated.size());
  if (const Overlap same = overlap(returned, sent); same.written == returned.size())
    return {generated.size(), same.sent};
  size_t written = overlap(generated, sent).written;
  while (written > 0 && written < generated.size() && tokenizer_.is_text(generated[written - 1]))
    --written;
  return overlap(generated.first(written), sent);
}

std::vector<TokenId> Spellings::respell(std::string_view salt, std::span<const TokenId> prompt) {
  std::vector<TokenId> result;
  Reader reader(tokenizer_, salt);  // of the result, which is what remember() will see
  while (!prompt.empty()) {
    result.push_back(prompt.front());
    prompt = prompt.subspan(1);
    if (!reader.read(result.back())) continue;
    const std::string key = reader.key();
    fetch(key);
    std::span<const TokenId> generated;
    size_t replaced = 0;
    for (auto at = replies_.lower_bound(key); at != replies_.end() && at->first.starts_with(key);
         ++at) {
      const Overlap same = exchange(at->second, prompt);
      if (same.sent <= replaced) continue;
      replaced = same.sent;
      generated = std::span(at->second).subspan(1, same.written);
    }
    for (const TokenId id : generated) reader.read(result.emplace_back(id));
    prompt = prompt.subspan(replaced);
  }
  return result;
}

}  // namespace longskim
