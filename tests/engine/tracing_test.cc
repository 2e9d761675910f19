#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>

#include "analysis/recall/tracer.h"
#include "engine/engine.h"
#include "tiny_model.h"

namespace longskim::recall {
namespace {

// Well past the top-k of each tiny model, compressed or not.
constexpr int64_t kTracedPrompt = 600;
constexpr int64_t kTracedSteps = 6;

struct TracedRun {
  std::vector<float> logits;
  Json findings = Json::object();
  std::vector<Json> lines;
};

class Tracing : public testing::TestWithParam<std::string> {
 protected:
  void load(const std::string& kernels, Precision precision, int64_t prompt = kTracedPrompt,
            std::optional<int64_t> top_k = {}) {
    start_.reset();
    const Config config = read_model_config(model_.path());
    engine_.emplace(model_.path(),
                    EngineOptions{.precision = precision,
                                  .kernels = kernels,
                                  .threads = 2,
                                  .context = 1024,
                                  .step = {.rows = kTracedPrompt}},
                    top_k ? with_top_k(config, *top_k) : config);
    Random random(3);
    tokens_ = continued({}, 1024, random);
    start_ = engine_->new_sequence();
    run_and_commit(*engine_, {&*start_, std::span(tokens_).first(prompt), 1});
  }

  // With no evidence, nothing watches.
  TracedRun run(const std::vector<Passage>& evidence, Intervention intervention = {},
                int64_t steps = kTracedSteps) {
    TracedRun result;
    Tracer tracer(engine_->backend(), engine_->context());
    tracer.start(start_->position(), evidence, intervention,
                 [&](Json line) { result.lines.push_back(std::move(line)); });
    Sequence sequence = start_->fork();
    for (int64_t step = 0; step < steps; ++step) {
      tracer.begin_step(sequence.position());
      run_and_commit(*engine_, {&sequence, {&tokens_[sequence.position()], 1}, 1},
                     evidence.empty() ? nullptr : &tracer);
      std::ranges::copy(engine_->runner().logits(0), std::back_inserter(result.logits));
    }
    result.findings = tracer.findings();
    return result;
  }

 private:
  const TinyModel model_{GetParam()};
  std::optional<Engine> engine_;
  Tokens tokens_;
  std::optional<Sequence> start_;
};

TEST_P(Tracing, ChangesNoLogitAndRanksAsTheSelectionDoes) {
  load("auto", Precision::kFast);
  std::vector<Passage> evidence;
  for (int64_t token = 0; token < kTracedPrompt - 8; token += 7)
    evidence.push_back({{token, token + 1}});
  const TracedRun plain = run({}), traced = run(evidence);
  ASSERT_EQ(plain.logits.size(), traced.logits.size());
  EXPECT_EQ(std::memcmp(plain.logits.data(), traced.logits.data(), 4 * plain.logits.size()), 0);

  ASSERT_GE(traced.lines.size(), kTracedSteps);
  for (const Json& line : traced.lines) {
    const std::vector<int32_t> rows = line["rows"];
    const std::vector<float> scores = line["scores"];
    for (size_t i = 0; i < evidence.size(); ++i) {
      const Json& rank = line["evidence_ranks"][i];
      const auto row =
          std::ranges::find(rows, evidence[i][0].begin / line["stride"].get<int64_t>());
      ASSERT_EQ(row != rows.end(), !rank.is_null() && rank <= rows.size()) << line;
      if (row == rows.end()) continue;
      const float own = scores[row - rows.begin()];
      EXPECT_GT(rank, std::ranges::count_if(scores, [&](float other) { return other > own; }));
      EXPECT_LE(rank, std::ranges::count_if(scores, [&](float other) { return other >= own; }));
    }
  }
}

TEST_P(Tracing, ForcingEveryRowInEqualsALargeTopK) {
  load("auto", Precision::kFast, 1, /*top_k=*/32);
  const TracedRun expected = run({}, Intervention::kNone, 30);
  load("auto", Precision::kFast, 1, /*top_k=*/2);
  EXPECT_NE(run({}, Intervention::kNone, 30).logits, expected.logits);
  EXPECT_EQ(run({{{0, 31}}}, Intervention::kForce, 30).logits, expected.logits);
}

TEST_P(Tracing, WithholdingChangesLogitsOnlyIfTheRowsWereSelected) {
  load("auto", Precision::kFast, kTracedPrompt, /*top_k=*/4);
  const TracedRun plain = run({{{0, 1}}}, Intervention::kNone, 1);
  std::set<int64_t> selected;  // by their first tokens
  for (const Json& line : plain.lines) {
    for (const int64_t row : line["rows"]) selected.insert(row * line["stride"].get<int64_t>());
  }
  int64_t ignored = 8;
  while (selected.lower_bound(ignored - 8) != selected.upper_bound(ignored + 8)) ++ignored;
  const auto without = [&](int64_t token) {
    return run({{{token, token + 1}}}, Intervention::kWithhold, 1).logits;
  };
  EXPECT_EQ(without(ignored), plain.logits);
  EXPECT_NE(without(*selected.begin()), plain.logits);
}

TEST_P(Tracing, SharesOfAttentionAddUpAndMatchTheReference) {
  const std::vector<Passage> evidence = {{{0, 32}}, {{32, 65}}, {{0, 65}}};
  const auto layers_with = [&](const char* kernels) {
    load(kernels, Precision::kExact, 64);
    return run(evidence, Intervention::kNone, 1).findings["layers"];
  };
  const Json found = layers_with("auto"), expected = layers_with("reference");
  ASSERT_FALSE(found.empty());
  for (size_t layer = 0; layer < found.size(); ++layer) {
    const auto share = [&](const Json& layers, size_t passage) {
      return layers[layer]["evidence"][passage]["attention"].get<double>();
    };
    EXPECT_NEAR(share(found, 0) + share(found, 1), share(found, 2), 1e-5);
    EXPECT_NEAR(share(found, 0), share(expected, 0), 1e-4);
    if (GetParam().starts_with("deepseek-v4")) {  // the window and the sink take the rest
      EXPECT_TRUE(share(found, 2) > 0 && share(found, 2) < 0.99);
    } else {
      EXPECT_NEAR(share(found, 2), 1, 1e-5);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Sparse, Tracing,
                         testing::Values("kimi-k3.1-pro", "glm-5.2", "deepseek-v4-flash",
                                         "deepseek-v4.1-flash"),
                         named_by_preset);

}  // namespace
}  // namespace longskim::recall
