#include "engine/drafts.h"

#include "serving.h"

namespace longskim {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

Tokens drafted(LookupDrafter& drafter, const Tokens& text, int64_t most, double cost = 0.02) {
  Tokens out;
  drafter.draft(text, most, cost, out);
  return out;
}

TEST(LookupDrafter, ContinuesTheLongestMatchAndNotTheLatest) {
  LookupDrafter drafter;
  const Tokens text = {1, 2, 3, 4, 5, 6, 7, 8, 20, 21, 22, 6, 7, 8, 30, 1, 2, 3, 4, 5, 6, 7, 8};
  EXPECT_THAT(drafted(drafter, text, 2), ElementsAre(20, 21));
}

TEST(LookupDrafter, GoesRoundARepeatingText) {
  LookupDrafter drafter;
  Tokens text;
  while (text.size() < 41) text.push_back(text.size() % 2);
  EXPECT_THAT(drafted(drafter, text, 5), ElementsAre(1, 0, 1, 0, 1));
}

TEST(LookupDrafter, DraftsNothingWithoutAMatchOrWhenDraftsCostAsMuchAsSteps) {
  LookupDrafter first, second;
  EXPECT_THAT(drafted(first, {1, 2, 3, 4, 9, 2, 3}, 5), IsEmpty());
  EXPECT_THAT(drafted(second, Tokens(50, 7), 5, 1.0), IsEmpty());
}

// Long enough for keys of both lengths to have one hash somewhere.
TEST(LookupDrafter, DraftsNothingFromATextThatNeverRepeats) {
  LookupDrafter drafter;
  Tokens text, guesses;
  while (text.size() < 120'000) {
    text.push_back(static_cast<TokenId>(text.size()));
    drafter.draft(text, 4, 0.01, guesses);
  }
  EXPECT_THAT(guesses, IsEmpty());
}

TEST(LookupDrafter, StopsWhileItsGuessesAreWrongAndStartsAgain) {
  LookupDrafter drafter;
  Tokens text;
  const auto guesses_after_phrase = [&](TokenId sequel) {
    text.insert(text.end(), {1, 2, 3});
    const size_t count = drafted(drafter, text, 1, 0.1).size();
    text.insert(text.end(), {sequel, static_cast<TokenId>(1000 + text.size())});
    return count;
  };
  EXPECT_EQ(guesses_after_phrase(10), 0);
  EXPECT_EQ(guesses_after_phrase(11), 1);
  for (TokenId sequel = 12; sequel < 30; ++sequel) guesses_after_phrase(sequel);
  EXPECT_EQ(guesses_after_phrase(30), 0);
  for (int i = 0; i < 10; ++i) guesses_after_phrase(30);
  EXPECT_EQ(guesses_after_phrase(30), 1);
}

TEST(DraftCost, FollowsTheTimesOfSteps) {
  DraftCost cost;
  cost.record(2, 0, 0.020);
  for (int i = 0; i < 100; ++i) cost.record(2, 4, 0.044);
  EXPECT_NEAR(cost.share(), 0.6, 0.01);
}

class DraftedReplies : public testing::TestWithParam<std::string> {
 protected:
  // Three replies side by side, which end in each way. Each is then continued, from its state.
  std::vector<Reply> replies(int64_t draft) const {
    constexpr int64_t kContext = 180;
    const int64_t rows = 3 * (draft + 1);
    Engine engine(model_.path(),
                  {.threads = 1, .context = kContext, .sequences = 3, .step{32, rows, rows}});
    Scheduler scheduler(engine);
    Random random(1);
    // A negative penalty keeps a random model to a few tokens, so that look-ups are often right.
    const SamplingOptions repetitive{.temperature = 0.7, .presence_penalty = -9, .seed = 1};
    std::vector<Request> requests = {{continued({}, 100, random), repetitive},
                                     {continued({}, 7, random), repetitive, 61},
                                     {continued({}, 90, random), {.temperature = 0}, 50}};
    std::vector<Reply> all;
    for (int turn = 0; turn < 2; ++turn) {
      std::vector<std::shared_ptr<const Reply>> running(requests.size());
      std::ranges::transform(requests, running.begin(),
                             [&](const Request& request) { return scheduler.submit(request); });
      drain(scheduler);
      for (size_t i = 0; i < requests.size(); ++i) {
        requests[i].prompt = joined(requests[i].prompt, all.emplace_back(*running[i]).tokens);
        requests[i].sampling = {.seed = 2};
        requests[i].max_tokens = 12;
      }
      requests.erase(requests.begin());  // the first has filled its context
    }
    return all;
  }

  const TinyModel model_{GetParam()};
};

TEST_P(DraftedReplies, ChangeNoReplyAndNoReuse) {
  const std::vector<Reply> plain = replies(0), drafted = replies(5);
  int64_t accepted = 0;
  for (size_t i = 0; i < plain.size(); ++i) {
    EXPECT_EQ(drafted[i].tokens, plain[i].tokens) << i;
    EXPECT_EQ(drafted[i].finish, plain[i].finish) << i;
    EXPECT_EQ(drafted[i].reused_tokens, plain[i].reused_tokens) << i;
    EXPECT_EQ(plain[i].drafted_tokens, 0);
    EXPECT_LE(drafted[i].accepted_drafts, drafted[i].drafted_tokens);
    accepted += drafted[i].accepted_drafts;
  }
  EXPECT_GT(accepted, 0);
}

INSTANTIATE_TEST_SUITE_P(, DraftedReplies,
                         testing::Values("qwen3", "deepseek-v4-flash", "kimi-k3.1-pro",
                                         "deepseek-v4.1-flash", "glm-5.2"),
                         named_by_preset);

}  // namespace
}  // namespace longskim
