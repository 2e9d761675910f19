#include "engine/scheduler.h"

#include <cmath>

#include "serving.h"

namespace longskim {
namespace {

using testing::Each;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

constexpr int64_t kContext = 300;
constexpr int64_t kChunk = 32;

class Scheduling : public testing::TestWithParam<std::string> {
 protected:
  Request request(int64_t prompt_tokens, int64_t max_tokens, const Tokens& start = {}) {
    return {continued(start, prompt_tokens, random_), {.seed = random_.bits()}, max_tokens};
  }

  // With no neighbours and nothing to reuse.
  Reply alone(const Request& request) {
    Scheduler fresh(engine_);
    return serve(fresh, request);
  }

  const TinyModel model_{GetParam()};
  Engine engine_{model_.path(), {.threads = 1, .context = kContext, .sequences = 3, .step{kChunk}}};
  Scheduler scheduler_{engine_};
  Random random_{1};
};

TEST_P(Scheduling, RequestsSideBySideEqualSoloRuns) {
  std::vector<std::pair<Request, std::shared_ptr<const Reply>>> jobs;
  for (const int64_t length : {130, 1, 33, 64, 5, 2}) {
    const Request next = request(length, 4 + length % 9);
    jobs.emplace_back(next, scheduler_.submit(next));
    if (length > 30) scheduler_.step();
  }
  drain(scheduler_);
  for (const auto& [asked, reply] : jobs) {
    EXPECT_EQ(reply->finish, Finish::kMaxTokens);
    EXPECT_EQ(std::ssize(reply->tokens), asked.max_tokens);
    EXPECT_EQ(reply->prefilled_tokens, std::ssize(asked.prompt));
    EXPECT_EQ(reply->tokens, alone(asked).tokens);
  }
}

TEST_P(Scheduling, EveryReplyGainsATokenEachStepWhileAPromptIsRead) {
  const auto first = scheduler_.submit(request(2, 50));
  const auto second = scheduler_.submit(request(2, 50));
  const auto long_prompt = scheduler_.submit(request(200, 1));
  for (int64_t steps = 1; steps <= 5; ++steps) {
    scheduler_.step();
    EXPECT_THAT((std::vector{first->tokens, second->tokens}), Each(SizeIs(steps)));
  }
  EXPECT_THAT(long_prompt->prefilled_tokens, testing::AllOf(testing::Gt(kChunk), testing::Lt(200)));
}

TEST_P(Scheduling, ACancelledPrefillResumesWhereItStopped) {
  const Request asked = request(100, 5);
  const auto cancelled = scheduler_.submit(asked);
  scheduler_.step();
  scheduler_.step();
  scheduler_.cancel(*cancelled);
  EXPECT_EQ(cancelled->finish, Finish::kCancelled);
  EXPECT_FALSE(scheduler_.step());

  const Reply retry = serve(scheduler_, asked);
  EXPECT_EQ(retry.reused_tokens, 2 * kChunk);
  EXPECT_EQ(retry.tokens, alone(asked).tokens);
}

TEST_P(Scheduling, CancellingFreesASlotOrAPlaceInTheQueue) {
  std::vector<std::shared_ptr<const Reply>> replies;
  while (replies.size() < 5) replies.push_back(scheduler_.submit(request(3, 4)));
  scheduler_.step();
  scheduler_.cancel(*replies[0]);
  scheduler_.cancel(*replies[3]);
  scheduler_.step();
  EXPECT_THAT(replies[4]->tokens, SizeIs(1));
  drain(scheduler_);
  scheduler_.cancel(*replies[1]);

  EXPECT_EQ(replies[0]->finish, Finish::kCancelled);
  EXPECT_THAT(replies[0]->tokens, SizeIs(1));
  EXPECT_EQ(replies[1]->finish, Finish::kMaxTokens);
  EXPECT_EQ(replies[3]->finish, Finish::kCancelled);
  EXPECT_EQ(replies[3]->prefilled_tokens, 0);
}

TEST_P(Scheduling, AStopTokenEndsTheReplyAndIsLeftOut) {
  Request asked = request(10, 8);
  Tokens expected = alone(asked).tokens;
  asked.stop_tokens = {-1, expected[5]};
  expected.erase(std::ranges::find(expected, asked.stop_tokens[1]), expected.end());
  const Reply reply = serve(scheduler_, asked);
  EXPECT_EQ(reply.finish, Finish::kStopToken);
  EXPECT_EQ(reply.tokens, expected);
}

TEST_P(Scheduling, AskingForNoTokensStillReadsThePrompt) {
  const Request asked = request(40, 0);
  const Reply reply = serve(scheduler_, asked);
  EXPECT_EQ(reply.finish, Finish::kMaxTokens);
  EXPECT_THAT(reply.tokens, IsEmpty());
  EXPECT_EQ(serve(scheduler_, request(45, 1, asked.prompt)).reused_tokens, 40);
}

TEST_P(Scheduling, AFullContextEndsTheReply) {
  for (const int64_t room : {0, 3}) {
    Request asked = request(kContext - room, 0);
    asked.max_tokens.reset();
    const Reply reply = serve(scheduler_, asked);
    EXPECT_EQ(reply.finish, Finish::kContextFull);
    EXPECT_THAT(reply.tokens, SizeIs(room + 1));  // the last needs no place in the context
  }
}

TEST_P(Scheduling, ANanFailsOnlyItsOwnRequestAndLeavesNothingBehind) {
  constexpr TokenId kDamaged = 319;
  const auto& entries = engine_.model().tensors().entries;
  const auto embedding = std::ranges::find_if(
      entries, [](const TensorEntry& e) { return e.name.find("embed") != std::string::npos; });
  const int64_t rows = embedding->shape[0], cols = embedding->shape[1];
  std::vector<float> table(rows * cols);
  for (float& value : table) value = random_.centered();
  table[kDamaged * cols + 1] = NAN;
  engine_.backend().place(static_cast<int32_t>(embedding - entries.begin()),
                          {Storage::kF32, rows, cols, reinterpret_cast<uint8_t*>(table.data())},
                          WeightUse::kMatrix);

  const Request before = request(9, 6), after = request(70, 6);
  const Tokens sound_start = continued({}, 10, random_);
  const Request damaged = request(20, 6, joined(sound_start, {kDamaged}));
  const auto replies = {scheduler_.submit(before), scheduler_.submit(damaged),
                        scheduler_.submit(after)};
  drain(scheduler_);
  const Reply& failed = *replies.begin()[1];
  EXPECT_EQ(failed.finish, Finish::kFailed);
  EXPECT_THAT(failed.error, HasSubstr("nan at position 20"));
  EXPECT_THAT(failed.tokens, IsEmpty());
  EXPECT_EQ(replies.begin()[0]->tokens, alone(before).tokens);
  EXPECT_EQ(replies.begin()[2]->tokens, alone(after).tokens);

  const Request successor = request(30, 6, sound_start);
  const Reply reply = serve(scheduler_, successor);
  EXPECT_EQ(reply.finish, Finish::kMaxTokens);
  EXPECT_EQ(reply.reused_tokens, 0);
  EXPECT_EQ(reply.tokens, alone(successor).tokens);
}

// Logs alone, logs with windows, and logs with recurrent state.
INSTANTIATE_TEST_SUITE_P(, Scheduling,
                         testing::Values("qwen3", "deepseek-v4-flash", "kimi-k3.1-pro"),
                         named_by_preset);

}  // namespace
}  // namespace longskim
