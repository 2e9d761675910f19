#include "text/grammar/integer_range.h"

#include <algorithm>

namespace longskim {
namespace {

// The runs of digits from `low` to `high`, which are equally long.
Grammar::Items digits_between(Grammar& g, const std::string& low, const std::string& high) {
  if (low == high) return Grammar::literal(low);
  const std::string zeros(low.size() - 1, '0'), nines(low.size() - 1, '9');
  const auto then = [&](char first, char last, const Grammar::Items& rest) {
    return g.byte_in(std::string{first, last}) + rest;
  };
  if (low.ends_with(zeros) && high.ends_with(nines)) {
    return then(low[0], high[0], g.repeat(g.byte_in("09"), std::ssize(zeros), std::ssize(zeros)));
  }
  if (low[0] == high[0])
    return then(low[0], low[0], digits_between(g, low.substr(1), high.substr(1)));
  Grammar::Items rule =
      g.rule({digits_between(g, low, low[0] + nines), digits_between(g, high[0] + zeros, high)});
  if (high[0] - low[0] > 1) {
    g.add(rule, digits_between(g, char(low[0] + 1) + zeros, char(high[0] - 1) + nines));
  }
  return rule;
}

}  // namespace

Grammar::Items integers_between(Grammar& grammar, int64_t least, int64_t most) {
  Grammar::Items rule = grammar.rule();
  const auto add_each_length = [&](std::string_view sign, int64_t low, int64_t high) {
    while (low <= high) {
      const std::string first = std::to_string(low);
      const int64_t last = std::min<int64_t>(high, std::stoll(std::string(first.size(), '9')));
      grammar.add(rule,
                  Grammar::literal(sign) + digits_between(grammar, first, std::to_string(last)));
      low = last + 1;
    }
  };
  add_each_length("-", std::max<int64_t>(-most, 1), -least);
  add_each_length("", std::max<int64_t>(least, 0), most);
  return rule;
}

}  // namespace longskim
