#include "engine/cache/prefix_tree.h"

namespace longskim {
namespace {

// The index holds a page too.
bool has_one_owner(const std::shared_ptr<const PrefixTree::Page>& page) {
  return page.use_count() == 2;
}

}  // namespace

PrefixTree::Match PrefixTree::match(const PrefixNames& prompt) {
  Match found;
  std::vector<std::shared_ptr<StateBlock>> blocks;
  for (int64_t index = 0; found.shared == index * prompt.page_tokens(); ++index) {
    const std::string& parent = prompt.parent_of_page(index);
    for (auto at = pages_.lower_bound(parent); at != pages_.end() && at->first.starts_with(parent);
         ++at) {
      const std::vector<TokenId>& tokens = at->second->tokens;
      const int64_t common =
          index * prompt.page_tokens() +
          (std::ranges::mismatch(tokens, prompt.page(index)).in1 - tokens.begin());
      if (common <= found.shared) continue;
      found.shared = common;
      blocks.resize(index);
      blocks.push_back(at->second->block);
    }
  }
  found.whole_pages.assign(blocks.begin(), blocks.begin() + found.shared / prompt.page_tokens());
  if (const auto lost = prompt.positions_in(evicted_); !lost.empty()) found.evicted = lost.back();

  Entry* deepest = nullptr;
  for (const int64_t position : prompt.positions_in(entries_)) {
    Entry& entry = *entries_.at(prompt.name(position));
    if (entry.whole_from > prompt.size()) {
      found.too_near = position;
    } else if (position < prompt.size() || entry.logits) {
      deepest = &entry;
    }
  }
  if (deepest) {
    deepest->last_used = clock_;
    found.start = {deepest->position, {}, deepest->carries, deepest->logits, deepest->whole_from};
    for (const auto& page : deepest->pages) found.start.pages.push_back(page->block);
  }
  const int64_t anywhere = std::min(found.shared, prompt.size() - 1);
  if (layout_.carry_bytes() == 0 && anywhere > found.start.position) {
    blocks.resize(layout_.pages_for(anywhere));
    found.start = {anywhere, std::move(blocks)};
  }
  return found;
}

std::shared_ptr<const PrefixTree::Entry> PrefixTree::insert(const PrefixNames& tokens,
                                                            Snapshot snapshot, int64_t request) {
  Entry* previous = nullptr;
  for (const int64_t position : tokens.positions_in(entries_)) {
    if (position >= snapshot.position) break;
    previous = entries_.at(tokens.name(position)).get();
    if (request != 0 && previous->latest_of != request) previous->latest_of = 0;
  }

  const std::string name = tokens.name(snapshot.position);
  evicted_.erase(name);
  std::shared_ptr<Entry>& entry = entries_[name];
  if (!entry) {
    entry = std::make_shared<Entry>(
        Entry{snapshot.position, {}, snapshot.carries, {}, snapshot.whole_from});
    for (int64_t index = 0; index < std::ssize(snapshot.pages); ++index) {
      const int64_t start = index * tokens.page_tokens();
      const auto own =
          tokens.page(index).first(std::min(tokens.page_tokens(), snapshot.position - start));
      const std::string page_name = tokens.name(start + std::ssize(own));
      std::shared_ptr<const Page>& page = pages_[page_name];
      if (!page) {
        page = std::make_shared<Page>(
            Page{page_name, {own.begin(), own.end()}, snapshot.pages[index]});
      }
      entry->pages.push_back(page);
    }
  }
  if (entry->whole_from > std::max(entry->position, snapshot.whole_from)) {
    entry->carries = std::move(snapshot.carries);
    entry->whole_from = snapshot.whole_from;
  }
  if (snapshot.logits) entry->logits = std::move(snapshot.logits);
  entry->previous = previous;
  entry->last_used = clock_;
  entry->latest_of = std::max(entry->latest_of, request);
  return entry;
}

double PrefixTree::worth_of_new(int64_t saved_tokens) const {
  return static_cast<double>(saved_tokens) / (layout_.carry_bytes() + layout_.page_bytes());
}

// The ends of a conversation's latest turn stand for all of it. Any other snapshot saves only the
// way from the one before. Each fades as much else is computed, the long ones slowest.
double PrefixTree::worth(const Entry& entry) const {
  const bool has_fallback = entry.latest_of == 0 && entry.previous;
  const int64_t saved = entry.position - (has_fallback ? entry.previous->position : 0);
  const auto own_pages = std::find_if_not(entry.pages.rbegin(), entry.pages.rend(), has_one_owner) -
                         entry.pages.rbegin();
  const double bytes = 1.0 + layout_.carry_bytes() + own_pages * layout_.page_bytes() +
                       (entry.logits ? entry.logits->bytes() : 0);
  return saved / bytes / (1 + (clock_ - entry.last_used) / (16.0 * entry.position));
}

bool PrefixTree::evict(double below) {
  auto least = entries_.end();
  for (auto at = entries_.begin(); at != entries_.end(); ++at) {
    const double its_worth = worth(*at->second);
    if (its_worth >= below) continue;
    below = its_worth;
    least = at;
  }
  if (least == entries_.end()) return false;

  const Entry& victim = *least->second;
  for (const auto& [name, entry] : entries_) {
    if (entry->previous == &victim) entry->previous = victim.previous;
  }
  for (const auto& page : victim.pages) {
    if (has_one_owner(page)) pages_.erase(page->name);
  }
  if (evicted_.size() == kMostRemembered) evicted_.erase(evicted_.begin());
  evicted_.insert(least->first);
  entries_.erase(least);
  return true;
}

}  // namespace longskim
