// V4.1's upper layers run on a prompt's tail only, and no bit of the result shows it.
#include "serving.h"

namespace longskim {
namespace {

class Tail : public testing::Test {
 protected:
  // Of the step's only logits.
  std::vector<float> feed(Sequence& sequence, std::span<const TokenId> tokens, bool before_tail) {
    run_and_commit(engine_, {&sequence, tokens, 1, false, before_tail});
    return logits(0);
  }

  std::vector<float> logits(int64_t row) {
    return {engine_.runner().logits(row).begin(), engine_.runner().logits(row).end()};
  }

  // Those of the last token, of a draft, and of one more token.
  std::vector<std::vector<float>> after_skipping(int64_t skipped) {
    Sequence sequence = engine_.new_sequence();
    if (skipped > 0) feed(sequence, std::span(prompt_).first(skipped), true);
    std::vector<std::vector<float>> all = {
        feed(sequence, std::span(prompt_).subspan(skipped), false)};
    engine_.runner().draft(sequence, Tokens(engine_.model().drafting().block, 7));
    all.push_back(logits(0));
    all.push_back(feed(sequence, Tokens{9}, false));
    return all;
  }

  const TinyModel model_{"deepseek-v4.1-flash"};
  Engine engine_{model_.path(), {.threads = 2, .context = 256, .step = {256, 8, 8}}};
  const int64_t tail_ = engine_.model().tail();
  Random random_{1};
  const Tokens prompt_ = continued({}, 150, random_);
};

TEST_F(Tail, IsTheShortestThatKeepsEveryBit) {
  const auto expected = after_skipping(0);
  EXPECT_TRUE(after_skipping(150 - tail_) == expected);
  EXPECT_FALSE(after_skipping(150 - tail_ + 1)[0] == expected[0]);
}

TEST_F(Tail, SkipsTheUpperLayersOfOneChunkAndNotOfItsNeighbour) {
  struct RowCounter final : ChoiceWatcher {
    void on_choice(Choice choice, int /*layer*/, const Tensor& chosen) override {
      if (choice == Choice::kExperts) rows.push_back(chosen.rows);
    }
    std::vector<int64_t> rows;
  } counter;
  Sequence skipping = engine_.new_sequence(), whole = engine_.new_sequence();
  const Chunk chunks[] = {{&skipping, std::span(prompt_).first(50), 1, false, true},
                          {&whole, prompt_, 1}};
  engine_.runner().forward(chunks, &counter);
  engine_.runner().commit();
  EXPECT_THAT(counter.rows, testing::ElementsAre(200, 200, 200, 150, 150, 150));
  const std::vector<float> of_neighbour = logits(1);
  const std::vector<float> expected = after_skipping(0)[0];
  EXPECT_TRUE(of_neighbour == expected);
  EXPECT_EQ(skipping.whole_from(), 50 + tail_);
  EXPECT_TRUE(feed(skipping, std::span(prompt_).subspan(50), false) == expected);
}

TEST_F(Tail, TheSchedulerSkipsWhatItCanAndAnswersTheSame) {
  Scheduler scheduler(engine_);
  const auto reply =
      scheduler.submit({.prompt = prompt_, .max_tokens = 1, .top_scores = 0, .unstable_tail = 2});
  scheduler.step();
  EXPECT_EQ(scheduler.roster().running().front().sequence->whole_from(), 148);
  drain(scheduler);
  EXPECT_EQ(reply->scores.at(0).logprob,
            score_token(after_skipping(0)[0], reply->tokens[0], 0).logprob);
}

TEST(TailOfTheRelease, IsAsTheVendorsWindowsImply) {
  const auto tail_of = [](const char* preset) {
    return make_model(preset_config(preset, PresetSize::kFull), Precision::kFast)->tail();
  };
  EXPECT_EQ(tail_of("deepseek-v4.1-flash"), 2541);
  EXPECT_EQ(tail_of("deepseek-v4-flash"), 0);
}

}  // namespace
}  // namespace longskim
