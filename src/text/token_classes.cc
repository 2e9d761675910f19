#include "text/token_classes.h"

#include <unicode/normalizer2.h>
#include <unicode/uchar.h>

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "text/byte_spelling.h"
#include "text/tokenizer.h"

namespace longskim {
namespace {

// Without accents or capitals, and with each run of blanks as one space.
std::u32string folded(const icu::UnicodeString& text) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::UnicodeString parts =
      icu::Normalizer2::getNFKDInstance(status)->normalize(text, status);
  LONGSKIM_CHECK(U_SUCCESS(status));
  std::u32string kept;
  for (int32_t i = 0; i < parts.length(); i = parts.moveIndex32(i, 1)) {
    const UChar32 c = parts.char32At(i);
    if (U_GET_GC_MASK(c) & U_GC_M_MASK) continue;
    const bool blank = c == ' ' || c == '\t' || c == '\r' || c == '\n';
    if (!blank || !kept.ends_with(' ')) kept += static_cast<char32_t>(blank ? ' ' : u_tolower(c));
  }
  return kept;
}

std::string class_key(std::string_view bytes) {
  const auto text = icu::UnicodeString::fromUTF8(bytes);
  std::string key;
  if (text.indexOf(u'\uFFFD') >= 0) {
    for (const char byte : bytes) key += spell_byte(byte);
    return key;
  }
  std::u32string kept = folded(text);
  if (kept == U" ") return " ";
  kept.erase(kept.begin(), std::ranges::find_if_not(kept, u_isUWhiteSpace));
  while (!kept.empty() && u_isUWhiteSpace(kept.back())) kept.pop_back();
  if (kept.empty()) return std::string(bytes);
  std::ranges::replace(kept, U'\uE000', U' ');
  return icu::UnicodeString::fromUTF32(reinterpret_cast<const UChar32*>(kept.data()), kept.size())
      .toUTF8String(key);
}

}  // namespace

std::vector<int64_t> read_token_classes(const std::filesystem::path& folder, int64_t vocabulary,
                                        int64_t expected) {
  const Tokenizer tokenizer = Tokenizer::load(folder);
  std::unordered_map<std::string, int64_t> numbers;
  std::vector<int64_t> classes(vocabulary);
  for (TokenId id = 0; id < std::min(vocabulary, tokenizer.size()); ++id) {
    classes[id] = numbers.emplace(class_key(tokenizer.bytes(id)), numbers.size()).first->second;
  }
  const int64_t found = std::ssize(numbers);
  if (found == expected || (found < expected && tokenizer.size() < vocabulary)) return classes;
  throw BadInput(
      "{}: found {} classes of tokens, expected {} from config.json. Use the tokenizer that was "
      "released with the weights.",
      (folder / "tokenizer.json").string(), found, expected);
}

}  // namespace longskim
