#include "text/grammar/integer_range.h"

#include <gtest/gtest.h>

#include "base/random.h"

namespace longskim {
namespace {

TEST(IntegerRange, AllowsJustTheIntegersBetweenItsBounds) {
  Random random(1);
  for (int round = 0; round < 200; ++round) {
    const int64_t spread = round % 2 == 0 ? 1200 : 2'000'000'000;
    const int64_t least = static_cast<int64_t>(random.below(spread)) - spread / 2;
    const int64_t most = least + static_cast<int64_t>(random.below(round % 3 == 0 ? 12 : spread));
    Grammar grammar;
    const Grammar::Items root = integers_between(grammar, least, most);
    GrammarMatcher matcher(std::move(grammar), root);
    const auto allows = [&](const std::string& text) {
      GrammarMatcher::State state = matcher.start();
      for (const char c : text) {
        if (state != GrammarMatcher::kDead) state = matcher.step(state, c);
      }
      return matcher.may_end(state);
    };
    for (const int64_t near : {least, (least + most) / 2, most, int64_t{0}}) {
      for (int64_t n = near - 120; n <= near + 120; ++n) {
        ASSERT_EQ(allows(std::to_string(n)), least <= n && n <= most)
            << n << ", from " << least << " to " << most;
      }
    }
    for (const char* text : {"", "-", "-0", "00", "01"}) EXPECT_FALSE(allows(text)) << text;
  }
}

}  // namespace
}  // namespace longskim
