#include "base/config.h"

#include "support/files.h"

namespace longskim {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

Config example() {
  return Config::parse(R"({"layers": 3, "eps": 0.5, "zero": 0, "tied": true, "act": "silu",
                           "ids": [1, 2], "none": null, "huge": 18446744073709551615,
                           "text": {"rope": {"factor": "8"}}})",
                       "config.json");
}

TEST(Config, ReadsTypedValuesAndTakesNullForAbsent) {
  const Config config = example();
  EXPECT_EQ(config.size("layers", 9), 3);
  EXPECT_EQ(config.size("none", 9), 9);
  EXPECT_EQ(config.positive("eps"), 0.5);
  EXPECT_TRUE(config.flag("tied"));
  EXPECT_EQ(config.text("act"), "silu");
  EXPECT_FALSE(config.has("none"));
  EXPECT_THAT(config.integers("ids", 1, 2), ElementsAre(1, 2));
  EXPECT_THAT(config.integers("layers", 0, 9), ElementsAre(3));
  EXPECT_THAT(config.integers("absent", 0, 9), IsEmpty());
}

TEST(Config, ErrorsNameTheFileTheKeyAndBothValues) {
  const Config c = example();
  EXPECT_THAT([&] { c.size("width"); }, is_refused_with("config.json: width is missing"));
  EXPECT_THAT([&] { c.integer("layers", 4, 8); }, is_refused_with("layers is 3", "from 4 to 8"));
  EXPECT_THAT([&] { c.size("eps", 1); }, is_refused_with("eps is 0.5", "whole number"));
  EXPECT_THAT([&] { c.integer("huge", -1, 9); }, is_refused_with("is 18446744073709551615"));
  EXPECT_THAT([&] { c.positive("zero"); }, is_refused_with("zero is 0", "above 0"));
  EXPECT_THAT([&] { c.flag("zero"); }, is_refused_with("true or false"));
  EXPECT_THAT([&] { c.text("tied"); }, is_refused_with("tied is true", "a string"));
  EXPECT_THAT([&] { c.integers("ids", 0, 1); }, is_refused_with("ids is [1,2]", "from 0 to 1"));
  EXPECT_THAT([&] { c.section("ids"); }, is_refused_with("an object"));
  EXPECT_THAT([&] { c.section("text").section("rope").number("factor"); },
              is_refused_with(R"(text.rope.factor is "8")", "a number"));
}

TEST(Config, RequireAcceptsOnlyTheListedValuesOrNone) {
  const Config c = example();
  EXPECT_NO_THROW(c.require("act", {R"("gelu")", R"("silu")"}));
  EXPECT_NO_THROW(c.require("none", {"1"}));
  EXPECT_THAT([&] { c.require("layers", {"1", "2"}); }, is_refused_with("layers is 3", "1 or 2"));
}

TEST(Config, MustBeAJsonObject) {
  for (const std::string& text :
       {std::string("[1]"), std::string("{"), std::string(), std::string(100'000, '[')}) {
    EXPECT_THAT([&] { Config::parse(text, "some.json"); }, is_refused_with("some.json"));
  }
}

TEST(Config, APatchMergesIntoACopy) {
  const Config config = example();
  const Config patched = config.patched(R"({"layers": null, "text": {"width": 4}})");
  EXPECT_FALSE(patched.has("layers"));
  EXPECT_EQ(patched.section("text").size("width"), 4);
  EXPECT_TRUE(patched.section("text").has("rope"));
  EXPECT_TRUE(config.has("layers"));
}

}  // namespace
}  // namespace longskim
