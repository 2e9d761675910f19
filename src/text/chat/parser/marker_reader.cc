#include "text/chat/parser/marker_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "text/chat/trim.h"

namespace longskim {
namespace {

// Past this, a control token was a slip of the model's, and what follows it is only text.
constexpr size_t kMaxTagBytes = 1024;

// The length of the longest end of `text` that `lead` starts with.
size_t overlap(std::string_view text, std::string_view lead) {
  while (!text.ends_with(lead)) lead.remove_suffix(1);
  return lead.size();
}

std::string unescaped(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const bool is_quote = text.starts_with("&quot;");
    plain += is_quote ? '"' : text.front();
    text.remove_prefix(is_quote ? 6 : text.starts_with("&amp;") ? 5 : 1);
  }
  return plain;
}

}  // namespace

MarkerReader::MarkerReader(const ReplySyntax& syntax, Tokenizer tokenizer)
    : tokenizer_(std::move(tokenizer)), tags_(syntax.tags), words_(syntax.words) {
  for (const auto& [control, cue] : syntax.tokens) cues_[tokenizer_.control(control)] = cue;
  if (tags_.elements.empty()) return;
  open_id_ = tokenizer_.control(tags_.open.control);
  close_id_ = tokenizer_.control(tags_.close.control);
  if (!tags_.end.empty()) end_id_ = tokenizer_.control(tags_.end);
}

std::vector<MarkerReader::Piece> MarkerReader::push(TokenId id) {
  const auto lone = cues_.find(id);
  if (lone == cues_.end() && id != open_id_ && id != close_id_ && id != end_id_) {
    take(stream_.push(tokenizer_.bytes(id)));
    return std::exchange(ready_, {});
  }
  take(stream_.finish());
  if (id == end_id_) {
    if (in_tag_) end_tag(pending_.size());
  } else if (lone == cues_.end()) {
    start_tag(id);
  } else {
    abandon_tag();
    release(pending_.size());
    ready_.emplace_back(Marker{lone->second, std::string(tokenizer_.bytes(id))});
  }
  return std::exchange(ready_, {});
}

std::vector<MarkerReader::Piece> MarkerReader::finish() {
  take(stream_.finish());
  if (in_tag_) pending_.clear();  // the reply was cut short, and half a tag is not text
  abandon_tag();
  release(pending_.size());
  return std::exchange(ready_, {});
}

void MarkerReader::take(std::string_view text) {
  pending_ += text;
  if (in_tag_) {
    if (const std::optional<size_t> bracket = end_id_ ? std::nullopt : find_closing_bracket()) {
      end_tag(*bracket);
      pending_.erase(0, 1);
    } else if (pending_.size() > kMaxTagBytes) {
      abandon_tag();
    } else {
      return;
    }
  }
  take_words();
  size_t held = std::max(overlap(pending_, tags_.open.lead), overlap(pending_, tags_.close.lead));
  for (const auto& word : words_) held = std::max(held, overlap(pending_, word.spelling));
  release(pending_.size() - held);
}

void MarkerReader::take_words() {
  const auto place = [&](const ReplySyntax::Token& word) { return pending_.find(word.spelling); };
  while (!words_.empty()) {
    const ReplySyntax::Token first = std::ranges::min(words_, {}, place);
    if (place(first) == std::string::npos) return;
    release(place(first));
    ready_.emplace_back(Marker{first.cue, std::string(first.spelling)});
    pending_.erase(0, first.spelling.size());
  }
}

void MarkerReader::release(size_t bytes) {
  if (bytes > 0) ready_.emplace_back(pending_.substr(0, bytes));
  pending_.erase(0, bytes);
}

// Where both kinds of tag share a control token, only the lead tells them apart.
void MarkerReader::start_tag(TokenId id) {
  abandon_tag();
  tag_closes_ = id == close_id_ && pending_.ends_with(tags_.close.lead);
  release(pending_.size() - overlap(pending_, (tag_closes_ ? tags_.close : tags_.open).lead));
  pending_.clear();
  in_tag_ = true;
}

void MarkerReader::abandon_tag() {
  if (std::exchange(in_tag_, false)) ready_.emplace_back(Marker{Cue::kUnknown});
}

void MarkerReader::end_tag(size_t bytes) {
  const std::string_view tag = trimmed(std::string_view(pending_).substr(0, bytes));
  const auto element =
      std::ranges::find(tags_.elements, tag.substr(0, tag.find(' ')), &TagSyntax::Element::name);
  Marker marker{Cue::kUnknown};
  if (element != tags_.elements.end()) marker.cue = tag_closes_ ? element->close : element->open;
  if (marker.cue == Cue::kOpenCall) marker.name = attribute(tag, tags_.tool_attribute).value_or("");
  if (marker.cue == Cue::kOpenValue) {
    const std::optional<std::string> key = attribute(tag, tags_.key_attribute);
    const std::optional<std::string> type = attribute(tag, tags_.type_attribute);
    if (!key) marker.cue = Cue::kUnknown;
    if (type) marker.is_string = *type == tags_.string_type;
    marker.name = key.value_or("");
  }
  ready_.emplace_back(std::move(marker));
  pending_.erase(0, bytes);
  in_tag_ = false;
}

// Nothing is escaped in such tags, so a '>' ends one only after a closing quote, or with none.
std::optional<size_t> MarkerReader::find_closing_bracket() const {
  for (size_t at = pending_.find('>'); at <= kMaxTagBytes; at = pending_.find('>', at + 1)) {
    const std::string_view tag = trimmed(std::string_view(pending_).substr(0, at));
    if (tag.find('"') == std::string_view::npos || (tag.ends_with('"') && !tag.ends_with("=\""))) {
      return at;
    }
  }
  return std::nullopt;
}

std::optional<std::string> MarkerReader::attribute(std::string_view tag,
                                                   std::string_view name) const {
  const std::string opening = fmt::format(" {}=\"", name);
  const size_t start = tag.find(opening);
  if (start == std::string_view::npos) return std::nullopt;
  std::string_view value = tag.substr(start + opening.size());
  // It ends at the last quote before the next attribute, as it may hold quotes of its own.
  const size_t next = value.find("=\"", value.find("\" "));
  value = value.substr(0, value.rfind('"', next));
  return tags_.escapes_attributes ? unescaped(value) : std::string(value);
}

}  // namespace longskim
