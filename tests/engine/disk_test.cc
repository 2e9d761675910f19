// Weights and latents on the disk: the same bits, within the budget, or a failure with a name.
#include <fcntl.h>
#include <unistd.h>

#include "engine/cpu_plan.h"
#include "engine/disk/streamed_weights.h"
#include "serving.h"

namespace longskim {
namespace {

namespace fs = std::filesystem;

EngineOptions drafting_options() {
  return {.threads = 2, .context = 300, .sequences = 2, .step = {40, 5, 4}};
}

// The least memory in which the engine starts, and the least in which nothing streams.
std::pair<int64_t, int64_t> memory_range(const TempFolder& model, EngineOptions options) {
  Engine engine(model.path(), options);
  const int64_t resident =
      engine.budget().used() + 2 * engine.model().state().sequence_bytes(*options.context);
  const CpuNeeds needs{engine.model(), engine.weights().stored()};
  options.memory = resident - 1;
  const int64_t least = StreamPlan(needs.model, needs.stored, {}).bytes();
  const CpuPlan plan = plan_on_cpu(needs, options, engine.backend());
  return {least + plan.scratch_bytes + plan.state_bytes, resident};
}

// Of a prompt, single tokens, rejected drafts, and the draft layers.
std::vector<float> logits_of_a_reply(Engine& engine, int64_t prompt_tokens) {
  Random random(1);
  Runner& runner = engine.runner();
  Sequence sequence = engine.new_sequence();
  std::vector<float> all;
  const auto keep = [&] {
    all.insert(all.end(), runner.logits(0).begin(), runner.logits(0).end());
  };
  const auto feed = [&](int64_t rows, int64_t accepted) {
    const Tokens tokens = continued({}, rows, random);
    const Chunk chunk{&sequence, tokens, 1, accepted < rows};
    runner.forward({&chunk, 1});
    keep();
    runner.commit({&accepted, 1});
  };
  while (sequence.position() < prompt_tokens) feed(40, 40);
  const Sequence sharing_pages = sequence.fork();
  for (const int64_t rows : {1, 4, 1}) feed(rows, 1);
  if (runner.draft_rows() > 0) {
    runner.draft(sequence, Tokens(std::max<int64_t>(engine.model().drafting().block, 1), 7));
    keep();
  }
  return all;
}

class FromDisk : public testing::TestWithParam<std::string> {
 protected:
  const TinyModel model_{GetParam()};
};

TEST_P(FromDisk, GivesTheBitsOfAResidentRun) {
  EngineOptions options = drafting_options();
  Engine resident(model_.path(), options);
  ASSERT_EQ(resident.route().streamed, nullptr);
  const std::vector<float> expected = logits_of_a_reply(resident, 40);

  const auto [least, enough] = memory_range(model_, options);
  for (const int64_t memory : {least, enough - 1}) {
    options.memory = memory;
    Engine engine(model_.path(), options);
    ASSERT_NE(engine.route().streamed, nullptr);
    EXPECT_TRUE(logits_of_a_reply(engine, 40) == expected) << engine.description();
    EXPECT_GT(engine.route().streamed->traffic().bytes_read, 0);
    if (memory == least) {
      EXPECT_EQ(engine.route().streamed->plan().resident_room(), 0);
    }
  }
  options.memory = least - 1;
  EXPECT_THAT([&] { Engine(model_.path(), options); },
              is_refused_with("1 B short", "to stream", "--context 256"));
}

INSTANTIATE_TEST_SUITE_P(, FromDisk, testing::ValuesIn(preset_names()), named_by_preset);

// Ling has no preset. It gates its heads with the op that also scores experts.
TEST(LingFromDisk, GivesTheBitsOfAResidentRun) {
  const TempFolder model;
  synthesize(Config::parse(R"({
      "model_type": "bailing_hybrid", "vocab_size": 320, "hidden_size": 128, "rms_norm_eps": 1e-6,
      "max_position_embeddings": 4096, "num_hidden_layers": 4, "layer_group_size": 4,
      "num_attention_heads": 2, "head_dim": 16, "short_conv_kernel_size": 4, "kv_lora_rank": 32,
      "qk_nope_head_dim": 16, "qk_rope_head_dim": 8, "v_head_dim": 16,
      "gated_attention_proj_granularity_type": "head_wise", "first_k_dense_replace": 1,
      "intermediate_size": 64, "num_experts": 32, "n_group": 1, "topk_group": 1,
      "num_experts_per_tok": 3, "moe_intermediate_size": 64, "num_shared_experts": 0,
      "routed_scaling_factor": 2.5})",
                           "Ling"),
             1, model.path());
  EngineOptions options = drafting_options();
  Engine resident(model.path(), options);
  options.memory = memory_range(model, options).second - 1;
  Engine engine(model.path(), options);
  ASSERT_NE(engine.route().streamed, nullptr);
  EXPECT_EQ(engine.route().streamed->plan().streamed_shared_bytes(), 0) << "so it reads ahead";
  EXPECT_TRUE(logits_of_a_reply(engine, 40) == logits_of_a_reply(resident, 40));
}

// Tiny models' matrices take one read each. This one takes three, and no edge of it is aligned.
TEST(DirectReader, JoinsThePiecesOfALargeMatrix) {
  constexpr int64_t kRows = 1031, kCols = 5003, kBytes = 4 * kRows * kCols;
  std::string values(kBytes, 0);
  std::ranges::generate(values, [random = Random(1)]() mutable { return random.bits(); });
  std::string header =
      fmt::format(R"({{"w": {{"dtype": "F32", "shape": [{}, {}], "data_offsets": [0, {}]}}}})",
                  kRows, kCols, kBytes);
  header.resize(120, ' ');
  const TempFolder folder;
  write_file(folder / kSingleShardName, std::string("\x78\0\0\0\0\0\0\0", 8) + header + values);

  const Checkpoint checkpoint(folder.path());
  const StoredMatrix mapped{Storage::kF32, kRows, kCols, checkpoint.at("w", {kRows, kCols}).data};
  Budget budget(INT64_MAX);
  const ReadRoom room(budget, ReadRoom::bytes_for(mapped), "the matrix");
  DirectReader::Fetch fetch;
  DirectReader reader(checkpoint);
  reader.start(fetch, mapped, room.at(0), Urgency::kAhead);
  const auto* copy = reinterpret_cast<const char*>(reader.wait(fetch).values);
  EXPECT_TRUE(std::string_view(copy, kBytes) == values);
}

class LatentsOnDisk : public FromDisk {};

TEST_P(LatentsOnDisk, GiveTheSameBitsInLessMemory) {
  EngineOptions options = drafting_options();
  Engine resident(model_.path(), options);
  const TempFolder folder;
  EngineOptions on_disk = options;
  on_disk.latents_folder = folder.path();
  Engine engine(model_.path(), on_disk);
  EXPECT_TRUE(logits_of_a_reply(engine, 280) == logits_of_a_reply(resident, 280));
  EXPECT_TRUE(fs::is_empty(folder.path()));

  const StateDivision& state = engine.route().state;
  ASSERT_EQ(state.parts().size(), 2);
  for (const int64_t index_keys : Survey(engine.model()).scanned_logs)
    EXPECT_EQ(state.logs().at(index_keys).part, 0);
  Sequence sequence = engine.new_sequence();
  const int64_t before = engine.budget().used();
  sequence.prepare(1);
  EXPECT_EQ(engine.budget().used() - before, state.parts()[0].page_bytes);
}

INSTANTIATE_TEST_SUITE_P(, LatentsOnDisk, testing::Values("glm-5.2", "deepseek-v4.1-flash"),
                         named_by_preset);

// Many experts beside few shared weights, as in a released model.
struct ManyExperts : TempFolder {
  explicit ManyExperts(int hash_layers) {
    synthesize(preset_config("deepseek-v4-flash", PresetSize::kTiny)
                   .patched(fmt::format(R"({{"n_routed_experts": 96, "num_hash_layers": {}}})",
                                        hash_layers)),
               1, path());
  }
};

TEST(ExpertCache, KeepsTheOftenUsedThroughAPromptAndReadsAhead) {
  const ManyExperts model(/*hash_layers=*/3);
  Engine engine(model.path(), {.threads = 1, .memory = 7 << 20, .context = 300, .step = {128}});
  const StreamedWeights& streamed = *engine.route().streamed;
  ASSERT_EQ(streamed.plan().streamed_shared_bytes(), 0);
  Sequence sequence = engine.new_sequence();
  const auto traffic_of = [&](const Tokens& tokens) {
    const DiskTraffic before = streamed.traffic();
    run_and_commit(engine, {&sequence, tokens, 1});
    return streamed.traffic().since(before);
  };
  // Three layers choose three experts, of three matrices each. No layer comes before the first.
  EXPECT_THAT((ExpertTraffic{traffic_of({5})}),
              testing::FieldsAre(27, 0, 18, testing::_, testing::_));
  for (int i = 0; i < 8; ++i) EXPECT_EQ(traffic_of({5}).hits, 27);

  Random random(1);
  const DiskTraffic prompt = traffic_of(continued({}, 128, random));
  EXPECT_GT(prompt.uses - prompt.hits, 2 * streamed.plan().slots());
  EXPECT_LE(prompt.missed_bytes, streamed.plan().expert_bytes()) << "each is read once";
  EXPECT_EQ(traffic_of({5}).hits, 27);
}

// Chance would foresee 3 in 96, and the layers before could tell nothing of the first one's.
TEST(ExpertCache, ForeseesMostExpertsAsAttentionBegins) {
  const ManyExperts model(/*hash_layers=*/0);
  Engine engine(model.path(), {.threads = 1, .memory = 7 << 20, .context = 300, .step = {128}});
  Sequence sequence = engine.new_sequence();
  for (TokenId token = 0; token < 16; ++token)
    run_and_commit(engine, {&sequence, Tokens{token}, 1});
  const DiskTraffic traffic = engine.route().streamed->traffic();
  EXPECT_GT(1.0 * traffic.foreseen / (traffic.uses - traffic.hits), 2.0 / 3);
}

TEST_P(FromDisk, FindsTheNormsAroundEachAttention) {
  Engine engine(model_.path(), drafting_options());
  const StreamPlan plan(engine.model(), engine.weights().stored(), {});
  const auto name_of = [&](int32_t id) { return engine.model().tensors().entries[id].name; };
  for (const RoutedLayer& layer : plan.routed_layers()) {
    const std::string router = name_of(layer.project.weight.id);
    const auto is_in_the_layer = [&](const char* name, const char* other_name) {
      const std::string start =
          router.substr(0, router.find('.', router.find_first_of("0123456789")));
      return testing::AnyOf(fmt::format("{}.{}.weight", start, name),
                            fmt::format("{}.{}.weight", start, other_name));
    };
    EXPECT_THAT(name_of(layer.attention_norm_id), is_in_the_layer("input_layernorm", "attn_norm"));
    EXPECT_THAT(name_of(layer.norm.weight.id),
                is_in_the_layer("post_attention_layernorm", "ffn_norm"));
  }
}

TEST(ExpertCache, ChunksGrowOnlyWhileWeightsStream) {
  const ManyExperts model(/*hash_layers=*/0);
  EngineOptions options{.threads = 1, .context = 300, .step = {8}, .step_may_grow = true};
  const auto rows_in = [&](int64_t memory) {
    options.memory = memory;
    return Engine(model.path(), options).runner().limits().rows;
  };
  EXPECT_GT(rows_in(4 << 20), 8);
  EXPECT_GT(rows_in(8 << 20), rows_in(4 << 20));
  EXPECT_EQ(rows_in(64 << 20), 8);
}

class StreamedRequests : public testing::Test {
 protected:
  EngineOptions streaming() const {
    EngineOptions options = drafting_options();
    options.memory = memory_range(model_, options).second - 1;
    return options;
  }

  Request request(int64_t prompt_tokens) {
    Random random(1);
    return {continued({}, prompt_tokens, random), {.seed = 1}, 4};
  }

  Tokens expected_reply(int64_t prompt_tokens) {
    Engine engine(model_.path(), drafting_options());
    Scheduler scheduler(engine);
    return serve(scheduler, request(prompt_tokens)).tokens;
  }

  void expect_failure(Scheduler& scheduler, const char* cause) {
    const auto reply = scheduler.submit(request(30));
    EXPECT_THAT([&] { scheduler.step(); }, is_refused_with(shard_.string(), cause));
    EXPECT_EQ(reply->finish, Finish::kFailed);
    EXPECT_THAT(reply->error, testing::HasSubstr(shard_.string()));
    EXPECT_THAT(reply->tokens, testing::IsEmpty());
    EXPECT_FALSE(scheduler.step());
  }

  const TinyModel model_{"kimi-k3.1-pro"};
  const fs::path shard_ = model_.path() / kSingleShardName;
};

TEST_F(StreamedRequests, StopBetweenLayersAndKeepTheChunksBefore) {
  Engine engine(model_.path(), streaming());
  Scheduler scheduler(engine);
  const auto reply = scheduler.submit(request(100));
  std::vector<int64_t> asked_at;
  while (scheduler.step(
      [&](const Reply& /*reply*/, int64_t tokens) { return asked_at.emplace_back(tokens) < 56; })) {
  }
  EXPECT_THAT(asked_at, testing::ElementsAre(0, 8, 16, 24, 32, 40, 48, 56));
  EXPECT_EQ(reply->finish, Finish::kCancelled);

  const auto again = scheduler.submit(request(100));
  drain(scheduler);
  EXPECT_EQ(again->reused_tokens, 40);
  EXPECT_EQ(again->tokens, expected_reply(100));
}

// A cut within the last page raises no signal, and may lie in a weight that is already in memory.
TEST_F(StreamedRequests, FailWhenAShardShrinks) {
  const std::string whole = read_file(shard_, 1 << 30);
  for (const EngineOptions& options : {drafting_options(), streaming()}) {
    for (const size_t size : {whole.size() - 1, whole.size() / 8}) {
      Engine engine(model_.path(), options);
      Scheduler scheduler(engine);
      fs::resize_file(shard_, size);
      expect_failure(scheduler, "shrank");
      fs::resize_file(shard_, whole.size());
      expect_failure(scheduler, "while in use");  // a read ahead may still tell of the cut
      write_file(shard_, whole);
    }
  }
}

TEST_F(StreamedRequests, GoOnWhenAShardIsReplaced) {
  const Tokens expected = expected_reply(30);
  Engine engine(model_.path(), streaming());
  Scheduler scheduler(engine);
  write_file(shard_, "another file");
  EXPECT_EQ(serve(scheduler, request(30)).tokens, expected);
}

// Reads are made to fail by giving the engine a descriptor that can only write.
TEST_F(StreamedRequests, FailOnAReadErrorAndRecoverAfterIt) {
  const Tokens expected = expected_reply(30);
  Engine engine(model_.path(), streaming());
  Scheduler scheduler(engine);
  int descriptor = -1;
  for (const fs::directory_entry& link : fs::directory_iterator("/proc/self/fd")) {
    std::error_code closed;
    if (fs::equivalent(link, shard_, closed)) descriptor = std::stoi(link.path().filename());
  }
  const File unreadable(shard_, O_WRONLY), readable(shard_, O_RDONLY);
  ASSERT_GE(dup2(unreadable.descriptor(), descriptor), 0);
  expect_failure(scheduler, "cannot read");
  ASSERT_GE(dup2(readable.descriptor(), descriptor), 0);
  EXPECT_EQ(serve(scheduler, request(30)).tokens, expected);
}

}  // namespace
}  // namespace longskim
