#include "analysis/recall/haystack.h"

#include <algorithm>
#include <cctype>

namespace longskim::recall {
namespace {

std::string in_lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

bool splits_a_word(std::string_view text, size_t at) {
  const auto in_word = [](unsigned char c) { return std::isalnum(c) != 0; };
  return at > 0 && at < text.size() && in_word(text[at - 1]) && in_word(text[at]);
}

}  // namespace

bool is_correct(const Haystack& haystack, const Question& question, std::string_view reply) {
  const std::string text = in_lower_case(reply);
  const auto is_said = [&](const std::string& words) {
    const std::string wanted = in_lower_case(words);
    for (size_t at = text.find(wanted); at != std::string::npos; at = text.find(wanted, at + 1)) {
      if (!splits_a_word(text, at) && !splits_a_word(text, at + wanted.size())) return true;
    }
    return false;
  };
  return std::ranges::any_of(question.answers, is_said) &&
         std::ranges::none_of(haystack.numbers, [&](const std::string& number) {
           return std::ranges::count(question.answers, number) == 0 && is_said(number);
         });
}

}  // namespace longskim::recall
