#include "engine/sampler.h"

#include <cmath>
#include <set>

#include "base/file.h"
#include "engine/generation_defaults.h"
#include "support/files.h"

namespace longskim {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::IsEmpty;

using Tokens = std::vector<TokenId>;

// At temperature 1, the chances are 0.2, 0.4, 0.1 and 0.3.
const std::vector<float> kLogits = {std::log(2.0F), std::log(4.0F), 0, std::log(3.0F)};

// Each token must be drawn in proportion to its weight, within four standard deviations.
void expect_weights(const SamplingOptions& options, const std::vector<double>& weights,
                    const Tokens& prompt = {}) {
  constexpr int kDraws = 20'000;
  std::vector<int> counts(kLogits.size());
  for (int position = 0; position < kDraws; ++position) {
    ++counts[Sampler(options, std::ssize(kLogits), prompt).sample(kLogits, position)];
  }
  double total = 0;
  for (const double weight : weights) total += weight;
  for (size_t id = 0; id < counts.size(); ++id) {
    const double chance = weights[id] / total;
    EXPECT_NEAR(counts[id], kDraws * chance, 4 * std::sqrt(kDraws * chance * (1 - chance))) << id;
  }
}

Tokens reply_to(const std::vector<float>& logits, const SamplingOptions& options, int count,
                const Tokens& prompt = {}, int first_position = 0) {
  Sampler sampler(options, std::ssize(logits), prompt);
  Tokens reply(count);
  for (int i = 0; i < count; ++i) reply[i] = sampler.sample(logits, first_position + i);
  return reply;
}

TEST(Sampler, TemperatureTakesARootOfTheChances) {
  expect_weights({}, {2, 4, 1, 3});
  expect_weights({.temperature = 0.5}, {4, 16, 1, 9});
  expect_weights({.temperature = 2}, {std::sqrt(2), 2, 1, std::sqrt(3)});
  expect_weights({.temperature = 1e-30}, {0, 1, 0, 0});
  expect_weights({.temperature = 0}, {0, 1, 0, 0});
}

TEST(Sampler, TopKKeepsTheLikeliest) {
  expect_weights({.top_k = 2}, {0, 4, 0, 3});
  expect_weights({.top_k = 9}, {2, 4, 1, 3});
}

TEST(Sampler, TopPKeepsTheFewestTokensThatReachIt) {
  expect_weights({.top_p = 0}, {0, 1, 0, 0});
  expect_weights({.top_p = 0.69}, {0, 4, 0, 3});
  expect_weights({.top_p = 0.71}, {2, 4, 0, 3});
}

TEST(Sampler, MinPIsAShareOfTheLikeliestTokensChance) {
  expect_weights({.min_p = 0.49}, {2, 4, 0, 3});
  expect_weights({.min_p = 0.51}, {0, 4, 0, 3});
  expect_weights({.min_p = 1}, {0, 1, 0, 0});
}

TEST(Sampler, TopPComesAfterTemperatureAndTopKButBeforeMinP) {
  expect_weights({.temperature = 0.5, .top_p = 0.5}, {0, 1, 0, 0});  // 16/30 is enough
  expect_weights({.top_k = 2, .top_p = 0.55}, {0, 1, 0, 0});         // so is 4/7
  expect_weights({.top_p = 0.55, .min_p = 0.6}, {0, 4, 0, 3});       // but 4/10 is not
}

TEST(Sampler, TiesGoToTheLowerId) {
  const std::vector<float> logits = {0, 5, 5, 5};
  for (const SamplingOptions& options :
       {SamplingOptions{.temperature = 0}, {.top_k = 1}, {.top_p = 0.1}}) {
    EXPECT_EQ(reply_to(logits, options, 20), Tokens(20, 1));
  }
}

TEST(Sampler, RepetitionPenaltyLowersLogitsOfEitherSignOnce) {
  expect_weights({.repetition_penalty = 2}, {2, 2, 1, 3}, {1, 1});
  const SamplingOptions greedy{.temperature = 0, .repetition_penalty = 2};
  EXPECT_THAT(reply_to({-2, -3, -5}, greedy, 4), ElementsAre(0, 1, 0, 0));
}

TEST(Sampler, PresenceAndFrequencyPenaltiesCountOnlyTheReply) {
  const std::vector<float> logits = {5, 3.5, 0.25};
  EXPECT_THAT(reply_to(logits, {.temperature = 0, .presence_penalty = 2}, 4, {0}),
              ElementsAre(0, 1, 0, 0));
  EXPECT_THAT(reply_to(logits, {.temperature = 0, .frequency_penalty = 2}, 6, {0}),
              ElementsAre(0, 1, 0, 1, 0, 2));
}

TEST(Sampler, NoiseDependsOnlyOnSeedAndPosition) {
  const std::vector<float> flat(1000);
  const Tokens all = reply_to(flat, {.seed = 7}, 20);
  EXPECT_EQ(reply_to(flat, {.seed = 7}, 8, {1, 2, 3}, 12), Tokens(all.begin() + 12, all.end()));
  EXPECT_GT(std::set(all.begin(), all.end()).size(), 15);
  EXPECT_NE(reply_to(flat, {.seed = 8}, 20), all);
  EXPECT_NE(reply_to(flat, {.seed = 8}, 19), Tokens(all.begin() + 1, all.end()));
}

TEST(Sampler, ALogitThatIsNotFiniteIsAnError) {
  for (const float logit : {NAN, INFINITY, -INFINITY}) {
    const auto sample = [&] { reply_to({1, logit}, {.temperature = 0}, 1, {}, 42); };
    EXPECT_THAT(sample, testing::ThrowsMessage<Error>(HasSubstr("position 42")));
  }
}

GenerationDefaults defaults_from(const std::string& config, const std::string& generation = "") {
  const TempFolder folder;
  write_file(folder / "config.json", config);
  if (!generation.empty()) write_file(folder / "generation_config.json", generation);
  return read_generation_defaults(folder.path());
}

TEST(GenerationDefaults, AreNeutralWithoutAFile) {
  EXPECT_THAT(defaults_from("{}"), FieldsAre(FieldsAre(1, 0, 1, 0, 1, 0, 0, 0, testing::IsEmpty()),
                                             IsEmpty(), IsEmpty()));
}

TEST(GenerationDefaults, ComeFromThePublishersFile) {
  const GenerationDefaults defaults = defaults_from("{}", R"({
    "temperature": 0.6, "top_k": 20, "top_p": 0.95, "min_p": 0.05, "repetition_penalty": 1.1,
    "presence_penalty": 1.5, "frequency_penalty": -0.5})");
  EXPECT_THAT(defaults.sampling,
              FieldsAre(0.6, 20, 0.95, 0.05, 1.1, 1.5, -0.5, 0, testing::IsEmpty()));
  EXPECT_EQ(defaults_from("{}", R"({"top_k": -1})").sampling.top_k, 0);
  EXPECT_EQ(defaults_from("{}", R"({"do_sample": false, "temperature": 2})").sampling.temperature,
            0);
}

TEST(GenerationDefaults, StopAtEveryTokenThatAnyFileNames) {
  const Tokens stops = defaults_from(R"({"eos_token_id": 3, "text_config": {"eos_token_id": 4}})",
                                     R"({"eos_token_id": [1, 2]})")
                           .stop_tokens;
  EXPECT_THAT(stops, testing::UnorderedElementsAre(1, 2, 3, 4));
}

TEST(GenerationDefaults, NameWhatIsNotHonouredOrOutOfRange) {
  EXPECT_THAT(defaults_from("{}", R"({"num_beams": 4, "typical_p": 1.0})").warnings,
              ElementsAre(HasSubstr("num_beams")));
  EXPECT_THAT([] { defaults_from("{}", R"({"top_p": 1.5})"); },
              is_refused_with("generation_config.json", "top_p is 1.5", "from 0 to 1"));
}

}  // namespace
}  // namespace longskim
