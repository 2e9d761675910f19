#include <fcntl.h>

#include "base/file.h"
#include "serving.h"

namespace longskim {
namespace {

namespace fs = std::filesystem;

// A model, its cache folder, and a scheduler that can be restarted on them.
class CacheTest : public testing::Test {
 protected:
  void load(const std::string& preset, int64_t draft_rows = 0) {
    model_.emplace(preset);
    options_.step.tentative_rows = draft_rows;
    restart();
  }

  void restart() {
    if (scheduler_) scheduler_->roster().disk().close();
    scheduler_.reset();
    engine_.emplace(model_->path(), options_);
    scheduler_.emplace(*engine_, SchedulerOptions{8, disk_});
  }

  // Leaves room for so many snapshots of a few tokens.
  void shrink_memory_to(int64_t snapshots) {
    const StateLayout& state = engine_->model().state();
    options_.memory = engine_->budget().used() + snapshots * (state.sequence_bytes(1) + 4096);
    restart();
  }

  Request extended(Tokens start, int64_t more, int64_t max_tokens = 3) {
    const int64_t length = std::ssize(start) + more;
    return {.prompt = continued(std::move(start), length, random_),
            .sampling = {.seed = random_.bits()},
            .max_tokens = max_tokens,
            .top_scores = 0};
  }

  void expect_as_cold(const Request& request, const Reply& reply) {
    EngineOptions roomy = options_;
    roomy.memory.reset();
    Engine engine(model_->path(), roomy);
    Scheduler fresh(engine);
    const Reply cold = serve(fresh, request);
    ASSERT_EQ(reply.tokens, cold.tokens) << reply.error;
    for (size_t i = 0; i < cold.scores.size(); ++i)
      EXPECT_EQ(reply.scores[i].logprob, cold.scores[i].logprob);
  }

  Reply checked(const Request& request) {
    Reply reply = serve(*scheduler_, request);
    expect_as_cold(request, reply);
    return reply;
  }

  std::vector<fs::path> stored_files() const {
    std::vector<fs::path> files;
    for (const auto& entry : fs::recursive_directory_iterator(cache_ / "prefixes-v1/state")) {
      if (entry.is_regular_file()) files.push_back(entry.path());
    }
    std::ranges::sort(files);
    return files;
  }

  const TempFolder cache_;
  DiskOptions disk_{cache_.path(), 1 << 30};
  std::optional<TinyModel> model_;
  EngineOptions options_{.threads = 1, .context = 2048, .step{.rows = 128, .logit_rows = 16}};
  std::optional<Engine> engine_;
  std::optional<Scheduler> scheduler_;
  Random random_{1};
};

class CacheOfEachFamily : public CacheTest,
                          public testing::WithParamInterface<std::tuple<std::string, int>> {};

TEST_P(CacheOfEachFamily, TenTurnsComputeOnlyWhatIsNewAcrossRestarts) {
  load(std::get<0>(GetParam()), std::get<1>(GetParam()));
  Tokens history;
  for (const int64_t added : {100, 3, 4, 5, 1, 1, 1, 1, 110, 9}) {  // around groups and a page
    if (added != 1) restart();
    const Request turn = extended(history, added);
    const Reply reply = added > 5 ? checked(turn) : serve(*scheduler_, turn);
    EXPECT_EQ(reply.reused_tokens,
              std::max<int64_t>(std::ssize(history) - 1, 0));  // the last was never fed
    EXPECT_EQ(reply.cache.tokens_from_disk, added == 1 ? 0 : reply.reused_tokens);
    history = joined(turn.prompt, reply.tokens);
  }
}

INSTANTIATE_TEST_SUITE_P(, CacheOfEachFamily,
                         testing::Combine(testing::ValuesIn(preset_names()), testing::Values(0, 4)),
                         [](const auto& p) {
                           return as_test_name(
                               fmt::format("{}_{}", std::get<0>(p.param), std::get<1>(p.param)));
                         });

class Caching : public CacheTest, public testing::WithParamInterface<std::string> {
 protected:
  Caching() { load(GetParam()); }
};

TEST_P(Caching, ARepeatedPromptComputesNothingUnlessItsSaltDiffers) {
  Request request = extended({}, 256);
  checked(request);
  EXPECT_EQ(checked(request).reused_tokens, 256);
  restart();
  EXPECT_EQ(checked(request).reused_tokens, 256);
  request.cache_salt = "another tenant";
  EXPECT_EQ(checked(request).reused_tokens, 0);
}

TEST_P(Caching, ATurnThatChangesThePromptsTailReusesTheRest) {
  Request first = extended({}, 50);
  first.unstable_tail = 2;
  serve(*scheduler_, first);
  restart();
  EXPECT_EQ(checked(extended({first.prompt.begin(), first.prompt.end() - 2}, 9)).reused_tokens, 48);
}

TEST_P(Caching, AStopTokenIsFedOnceAndThePromptOutlastsItsReply) {
  Request first = extended({}, 40, 4);
  Request unstopped = first;
  unstopped.cache_salt = "apart";
  const Tokens said = serve(*scheduler_, unstopped).tokens;
  first.stop_tokens = {said.back()};
  const Reply reply = serve(*scheduler_, first);
  ASSERT_EQ(reply.finish, Finish::kStopToken);

  const Tokens history = joined(first.prompt, reply.tokens);
  EXPECT_EQ(checked(extended(joined(history, first.stop_tokens), 5)).reused_tokens,
            std::ssize(history));
  EXPECT_EQ(checked(extended(joined(first.prompt, {said[0] ^ 1}), 5)).reused_tokens, 40);
}

TEST_P(Caching, ABranchPointIsReusedByTheThirdRequest) {
  const Tokens common = continued({}, 300, random_);
  serve(*scheduler_, extended(joined(common, {1}), 40));
  EXPECT_THAT(serve(*scheduler_, extended(joined(common, {2}), 40)).cache.miss,
              testing::HasSubstr("at token 300"));
  EXPECT_EQ(checked(extended(joined(common, {3}), 40)).reused_tokens, 300);
}

TEST_P(Caching, RequestsThatArriveTogetherComputeTheirPrefixOnce) {
  const Tokens common = continued({}, 200, random_);
  std::vector<std::pair<Request, std::shared_ptr<const Reply>>> jobs;
  for (TokenId own = 0; own < 3; ++own) {
    const Request request = extended(joined(common, {own}), 5);
    jobs.emplace_back(request, scheduler_->submit(request));
  }
  drain(*scheduler_);
  for (const auto& [request, reply] : jobs) {
    EXPECT_EQ(reply->reused_tokens, reply == jobs[0].second ? 0 : 200);
    expect_as_cold(request, *reply);
  }
}

TEST_P(Caching, FiftySideRequestsDoNotEvictTheConversation) {
  disk_ = {};
  shrink_memory_to(16);
  const Request main = extended({}, 700);
  const Tokens history = joined(main.prompt, serve(*scheduler_, main).tokens);
  const Request first_aside = extended({}, 30);
  serve(*scheduler_, first_aside);
  for (int i = 1; i < 50; ++i)
    EXPECT_EQ(serve(*scheduler_, extended({}, 30)).finish, Finish::kMaxTokens);
  EXPECT_EQ(checked(extended(history, 5)).reused_tokens, 702);
  EXPECT_THAT(serve(*scheduler_, first_aside).cache.miss, testing::HasSubstr("evicted"));
}

TEST_P(Caching, RequestsThatOutgrowMemoryTakeTurns) {
  options_.context = 512;
  shrink_memory_to(3);
  std::vector<std::pair<Request, std::shared_ptr<const Reply>>> jobs;
  while (jobs.size() < 4) {
    const Request request = extended({}, 250, 12);
    jobs.emplace_back(request, scheduler_->submit(request));
  }
  drain(*scheduler_);
  EXPECT_GT(scheduler_->roster().preemptions(), 0);
  for (const auto& [request, reply] : jobs) expect_as_cold(request, *reply);
}

TEST_P(Caching, ADamagedFileIsNeverUsed) {
  const Request request = extended({}, 270, 1);
  serve(*scheduler_, request);
  restart();
  for (const fs::path& path : stored_files()) {
    const File file(path, O_RDWR);
    random_.below(2) == 0 ? file.write_at(file.size() / 2, "damage")
                          : resize_file(path, file.size() / 2);
    EXPECT_LT(checked(request).reused_tokens, 270) << path;
    restart();
  }
  EXPECT_EQ(checked(request).reused_tokens, 270);
}

TEST_P(Caching, AChangedWeightMissesAndSaysWhy) {
  const Request request = extended({}, 40);
  serve(*scheduler_, request);
  restart();
  const File weights(model_->path() / kSingleShardName, O_RDWR);
  const auto* tensor = engine_->checkpoint().tensors().rbegin()->second;
  weights.write_at(weights.size() - tensor->bytes() / 2, "\x01");
  restart();
  const Reply reply = serve(*scheduler_, request);
  EXPECT_EQ(reply.reused_tokens, 0);
  EXPECT_THAT(reply.cache.miss, testing::HasSubstr("changed"));
}

TEST_P(Caching, TheStoreStaysPrivateAndWithinItsSize) {
  disk_.bytes = 8 * engine_->model().state().sequence_bytes(1);
  restart();
  Request request;
  for (int i = 0; i < 12; ++i) serve(*scheduler_, request = extended({}, 200, 1));
  restart();
  int64_t bytes = 0;
  for (const fs::path& path : stored_files()) {
    bytes += static_cast<int64_t>(file_size(path));
    EXPECT_EQ(status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  }
  EXPECT_LE(bytes, disk_.bytes);
  EXPECT_EQ(checked(request).reused_tokens, 200);
}

TEST_P(Caching, ASizeThatCouldHoldNothingRemovesNothing) {
  const Request request = extended({}, 200, 1);
  serve(*scheduler_, request);
  const int64_t usual = std::exchange(disk_.bytes, 32);
  restart();
  serve(*scheduler_, extended({}, 200, 1));
  disk_.bytes = usual;
  restart();
  EXPECT_EQ(checked(request).reused_tokens, 200);
}

INSTANTIATE_TEST_SUITE_P(, Caching, testing::Values("qwen3", "kimi-k3.1-pro"), named_by_preset);

// Users' stored files are found by these.
TEST(CacheFormat, NamesAreThoseOfVersionOne) {
  const Tokens tokens = {1, 2, 3};
  EXPECT_EQ(PrefixNames("s", tokens, 2).name(3),
            "778d964c2bd88ee21100ea021c751841-1-4f23d0bc40b29d8bbbf32900541fa7b3");
}

TEST_F(CacheTest, ResumingAroundTheEndOfACompressedGroupEqualsAColdRun) {
  load("deepseek-v4-flash");
  Tokens history;
  for (const int64_t past : {3, 4, 5, 127, 128, 129, 136}) {
    const Request turn = extended(history, 128 + past - std::ssize(history), 1);
    EXPECT_EQ(checked(turn).reused_tokens, std::ssize(history));
    history = turn.prompt;
  }
}

TEST_F(CacheTest, AnEditRecomputesAtMostAnIntervalBeforeIt) {
  options_.context = 8192;
  load("deepseek-v4-flash");
  const Request before = extended({}, 4400, 1);
  serve(*scheduler_, before);
  const Request edited = extended({before.prompt.begin(), before.prompt.begin() + 4200}, 9);
  EXPECT_EQ(serve(*scheduler_, edited).reused_tokens, 4096);
}

TEST_F(CacheTest, ASnapshotBeforeATailServesOnlyWhereATailFollows) {
  load("deepseek-v4.1-flash");
  const int64_t tail = engine_->model().tail();
  const Request cancelled = extended({}, 300);
  const auto reply = scheduler_->submit(cancelled);
  scheduler_->step();
  scheduler_->cancel(*reply);
  const Tokens start(cancelled.prompt.begin(), cancelled.prompt.begin() + 128);
  for (const bool from_disk : {false, true}) {
    if (from_disk) restart();
    EXPECT_EQ(checked(extended(start, tail)).reused_tokens, 128);
    if (from_disk) restart();
    const auto probe = scheduler_->submit(extended(start, tail - 1));
    scheduler_->admit();
    EXPECT_EQ(probe->reused_tokens, 0);
    scheduler_->cancel(*probe);
  }

  // A whole snapshot of the same tokens takes its place.
  checked(extended(start, tail));
  checked({.prompt = start, .max_tokens = 1});
  EXPECT_EQ(checked(extended(start, 1)).reused_tokens, 128);
  restart();
  EXPECT_EQ(checked(extended(start, 2)).reused_tokens, 128);
}

TEST_F(CacheTest, APrefixReadBySeveralThreadsIsWholeOrNotUsed) {
  options_.context = 8192;
  load("llama");
  const Request start = extended({}, 4200, 1);  // 17 pages
  serve(*scheduler_, start);
  const Request request = extended(start.prompt, 1);
  restart();
  EXPECT_EQ(checked(request).cache.tokens_from_disk, 4200);

  restart();
  const std::vector<fs::path> files = stored_files();
  const auto size = [](const fs::path& path) { return fs::file_size(path); };
  File(*std::ranges::max_element(files, {}, size), O_RDWR).write_at(100, "damage");  // a full page
  EXPECT_LT(checked(request).reused_tokens, 4096);
}

}  // namespace
}  // namespace longskim
