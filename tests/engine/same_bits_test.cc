// Same tokens, same bits: however a text is chunked, batched, forked, rewound, drafted, threaded or
// queued, each of its logits has the bytes that one plain run gives. Run with --gtest_shuffle and
// --gtest_random_seed=N for other texts and schedules.
#include <cmath>
#include <cstring>
#include <deque>
#include <list>

#include "deferring_backend.h"
#include "engine/options.h"
#include "engine/runner.h"
#include "engine/weights.h"
#include "tiny_model.h"

namespace longskim {
namespace {

// Two whole pages and several times every top-k and window. Chunks of 65 leave one token over.
constexpr int64_t kLength = 521;
constexpr int64_t kPage = StateLayout::kBasePageTokens;
constexpr int64_t kDraft = 5;
constexpr int64_t kNeighbours = 4;
constexpr StepLimits kLimits{kLength, kLength, (kDraft + 1) * kDraft};

struct Setting {
  std::string preset;
  std::string kernels;
  Precision precision;
};

std::ostream& operator<<(std::ostream& out, const Setting& setting) {
  return out << as_test_name(setting.preset + "_" + setting.kernels)
             << (setting.precision == Precision::kFast ? "_fast" : "_exact");
}

// A text, with the logits of its plain run.
struct Text {
  Tokens tokens;
  std::vector<float> logits;

  int64_t shared_with(const Text& other) const {
    return std::ranges::mismatch(tokens, other.tokens).in1 - tokens.begin();
  }
};

// A sequence that is some way through a text.
struct Reader {
  Sequence sequence;
  const Text* text;

  int64_t position() const { return sequence.position(); }
  int64_t left() const { return std::ssize(text->tokens) - position(); }
  Reader fork() const { return {sequence.fork(), text}; }
};

// A reader's next tokens. In a draft, wrong tokens follow them.
struct Move {
  Reader* reader;
  int64_t tokens;
  int64_t logit_rows = tokens;
  bool is_draft = false;
  int64_t wrong_tokens = 0;
};

Move draft(Reader& reader, int64_t accepted, int64_t size) {
  return {&reader, accepted, size, true, size - accepted};
}

struct Loaded {
  explicit Loaded(const Setting& wanted)
      : setting(wanted),
        folder(wanted.preset),
        model(make_model(read_model_config(folder.path()), wanted.precision, Drafts::kWith)),
        checkpoint(folder.path()),
        weights(model->tensors(), checkpoint) {}

  Setting setting;
  TinyModel folder;
  std::unique_ptr<Model> model;
  Checkpoint checkpoint;
  Weights weights;
};

enum class Queue { kImmediate, kDeferred };

// Runs moves, checks every logit, and at its end checks that the sequences gave their memory back.
class Machine {
 public:
  Machine(const Loaded& loaded, int threads, Queue queue, const StepLimits& limits = kLimits)
      : model_(*loaded.model),
        backend_(placed_backend(loaded, threads, queue)),
        route_(model_.state()),
        runner_(model_, *backend_, route_, budget_, limits),
        idle_bytes_(budget_.used()) {}

  ~Machine() {
    backend_->wait();
    EXPECT_EQ(budget_.used(), idle_bytes_);
  }

  Reader start(const Text& text) { return {{route_.state, *backend_, kLength + kDraft}, &text}; }

  // To the start, if the model has carries.
  void rewind(Sequence& sequence, int64_t position) {
    Sequence earlier(route_.state, *backend_, sequence.capacity());
    if (route_.state.layout().carry_bytes() == 0) earlier.resume(sequence.snapshot(position));
    sequence = std::move(earlier);
  }

  Text run_whole(const Tokens& tokens) {
    Text text{tokens};
    Reader reader = start(text);
    const Chunk chunk{&reader.sequence, tokens, std::ssize(tokens)};
    runner_.forward({&chunk, 1});
    runner_.commit();
    for (int64_t row = 0; row < chunk.logit_rows; ++row) {
      text.logits.insert(text.logits.end(), runner_.logits(row).begin(), runner_.logits(row).end());
    }
    return text;
  }

  void step(const std::vector<Move>& moves) {
    std::deque<Tokens> inputs;
    std::vector<Chunk> chunks;
    std::vector<int64_t> accepted;
    for (const Move& move : moves) {
      const auto next = move.reader->text->tokens.begin() + move.reader->position();
      Tokens& tokens = inputs.emplace_back(next, next + move.tokens);
      for (TokenId i = 0; i < move.wrong_tokens; ++i) tokens.push_back(300 + i % 20);  // in no text
      chunks.push_back({&move.reader->sequence, tokens, move.logit_rows, move.is_draft});
      accepted.push_back(move.tokens);
    }
    runner_.forward(chunks);
    int64_t row = 0;
    for (const Move& move : moves) {
      check(move, row);
      row += move.logit_rows;
    }
    runner_.commit(accepted);
  }

  // Its carries, and the rows of its logs that it has filed. Its draft layers run first, since
  // they must leave no trace either.
  std::vector<std::byte> state_of(Reader& reader) {
    if (const int64_t rows = runner_.draft_rows(); rows > 0) {
      runner_.draft(reader.sequence, Tokens(model_.drafting().block > 0 ? rows : 1, 300));
    }
    std::vector<std::byte> bytes;
    const auto append = [&](Address start, int64_t count) {
      bytes.resize(bytes.size() + count);
      backend_->download(start, std::span(bytes).last(count));
    };
    const StateLayout& layout = model_.state();
    append(reader.sequence.carries(0), layout.carry_bytes());
    std::vector<Address> pages(layout.pages_for(reader.position()));
    backend_->download(reader.sequence.page_table(0), std::as_writable_bytes(std::span(pages)));
    for (const Log& log : layout.logs()) {
      for (int64_t row = 0; row < reader.position() / log.stride; ++row) {
        const int64_t row_bytes = encoded_bytes(log.format);
        append(pages[row / log.rows_per_page] + log.offset + row % log.rows_per_page * row_bytes,
               row_bytes);
      }
    }
    return bytes;
  }

  void read_to(Reader& reader, int64_t position) {
    step({{&reader, position - reader.position()}});
  }

 private:
  std::unique_ptr<Backend> placed_backend(const Loaded& loaded, int threads, Queue queue) {
    auto backend = make_backend(loaded.setting.kernels, loaded.setting.precision, threads, budget_);
    if (queue == Queue::kDeferred) backend = std::make_unique<DeferringBackend>(std::move(backend));
    loaded.weights.place(*backend);
    return backend;
  }

  void check(const Move& move, int64_t row) {
    const Reader& reader = *move.reader;
    const int64_t first = reader.position() + move.tokens + move.wrong_tokens - move.logit_rows;
    for (int64_t position = first; position < reader.position() + move.tokens; ++position) {
      const std::span<const float> found = runner_.logits(row++);
      const float* expected = &reader.text->logits[position * model_.vocabulary()];
      if (failed_ || std::memcmp(found.data(), expected, found.size_bytes()) == 0) continue;
      failed_ = true;
      ADD_FAILURE() << fmt::format(
          "On {}, the logits first differ at position {}, in a {} of {} tokens from {}. The first "
          "is {}, expected {}.",
          backend_->description(), position, move.is_draft ? "draft" : "chunk",
          move.tokens + move.wrong_tokens, reader.position(), found[0], expected[0]);
    }
  }

  const Model& model_;
  Budget budget_{int64_t{1} << 30};
  std::unique_ptr<Backend> backend_;
  Route route_;
  Runner runner_;
  int64_t idle_bytes_;
  bool failed_ = false;
};

// The first is the trunk. The others leave it within a page, and where a page ends.
std::vector<Text> plain_runs(const Loaded& loaded, Random& random) {
  Machine plain(loaded, 1, Queue::kImmediate);
  const Tokens trunk = continued({}, kLength, random);
  std::vector<Text> texts = {plain.run_whole(trunk)};
  for (const int64_t shared : {int64_t{126}, kPage}) {
    Tokens start(trunk.begin(), trunk.begin() + shared + 1);
    start.back() ^= 1;
    texts.push_back(plain.run_whole(continued(start, shared + 20, random)));
  }
  return texts;
}

// The readers soon stand at different depths, and the slowest ends up decoding alone.
void read_in_fixed_chunks(Machine& machine, const Text& trunk) {
  SCOPED_TRACE("fixed chunks");
  std::list<std::pair<Reader, int64_t>> readers;
  for (const int64_t size : {64, 1, 65, 7}) readers.emplace_back(machine.start(trunk), size);
  while (!readers.empty()) {
    std::vector<Move> moves;
    for (auto& [reader, size] : readers) moves.push_back({&reader, std::min(size, reader.left())});
    machine.step(moves);
    readers.remove_if([](const auto& entry) { return entry.first.left() == 0; });
  }
}

// From each position shortly before a boundary, every accepted count, then on past the boundary.
void draft_across_boundaries(Machine& machine, const Text& trunk) {
  SCOPED_TRACE("drafts");
  Reader base = machine.start(trunk);
  for (const int64_t boundary : {int64_t{4}, int64_t{128}, kPage}) {
    Reader plain = base.fork();
    machine.read_to(plain, boundary + kDraft + 1);
    const std::vector<std::byte> expected = machine.state_of(plain);
    for (int64_t position = boundary - 4; position <= boundary; ++position) {
      if (position > 0) machine.read_to(base, position);
      std::deque<Reader> forks;
      std::vector<Move> drafts, sequels;
      for (int64_t accepted = 0; accepted <= kDraft; ++accepted) {
        Reader& fork = forks.emplace_back(base.fork());
        drafts.push_back(draft(fork, accepted, kDraft));
        sequels.push_back({&fork, boundary + kDraft + 1 - (position + accepted)});
      }
      machine.step(drafts);
      machine.step(sequels);
      for (Reader& fork : forks) EXPECT_TRUE(machine.state_of(fork) == expected) << position;
    }
  }
}

// A fork and its parent write different rows to what was one page, in either order or at once.
void fork_and_diverge(Machine& machine, const std::vector<Text>& texts) {
  SCOPED_TRACE("forks");
  Reader parent = machine.start(texts[0]);
  for (const Text& branch : std::span(texts).subspan(1)) {
    const int64_t shared = branch.shared_with(texts[0]);
    machine.read_to(parent, shared);
    Reader before = parent.fork(), beside = parent.fork(), after = parent.fork();
    before.text = beside.text = after.text = &branch;
    machine.step({{&before, 3}});
    machine.step({{&parent, 3}, {&beside, 3}});
    machine.step({{&after, 3}});
    machine.step({{&parent, 9}, {&before, 9}, {&beside, 9}, {&after, 9}});
  }
}

// A rewound fork writes over positions that its parent still needs.
void rewind_and_diverge(Machine& machine, const std::vector<Text>& texts) {
  SCOPED_TRACE("rewinds");
  Reader parent = machine.start(texts[0]);
  machine.step({{&parent, kPage + 10, 0}});
  Reader fork = parent.fork();
  fork.text = &texts[1];
  const int64_t shared = texts[1].shared_with(texts[0]);
  machine.rewind(fork.sequence, shared);
  machine.step({{&fork, fork.left()}});
  machine.step({{&parent, 10}});
}

// Forks, rewinds or changes to another text with the same start, each now and then.
void wander(Machine& machine, Reader& reader, const Reader& other, const std::vector<Text>& texts,
            Random& random) {
  if (random.below(8) == 0 || reader.left() == 0) reader = other.fork();
  if (random.below(16) == 0 || reader.left() == 0) {
    const int64_t position = random.below(std::max<int64_t>(reader.position(), 1));
    machine.rewind(reader.sequence, position);
  }
  const Text& text = texts[random.below(std::ssize(texts))];
  if (reader.position() <= text.shared_with(*reader.text)) reader.text = &text;
}

Move random_move(Reader& reader, int64_t room, Random& random) {
  if (random.below(3) == 0) {
    const int64_t size = 1 + random.below(kDraft);
    return draft(reader, std::min(random.below(size + 1), reader.left()), size);
  }
  const int64_t sizes[] = {1, 1, 2, 7, 64, 65, 1 + random.below(30), 1 + random.below(room)};
  const int64_t tokens = std::min(sizes[random.below(std::ssize(sizes))], reader.left());
  const int64_t logit_rows[] = {0, 1, tokens, 1 + random.below(tokens)};
  return {&reader, tokens, logit_rows[random.below(std::ssize(logit_rows))]};
}

void do_everything_at_random(Machine& machine, const std::vector<Text>& texts, Random& random) {
  SCOPED_TRACE("at random");
  std::vector<Reader> readers;
  while (readers.size() < kNeighbours) readers.push_back(machine.start(texts[0]));
  for (int64_t tokens = 0; tokens < 2 * kLength;) {
    for (Reader& reader : readers)
      wander(machine, reader, readers[random.below(kNeighbours)], texts, random);
    std::vector<Move> moves;
    const int64_t first = random.below(kNeighbours);
    for (int64_t left = 1 + random.below(kNeighbours); left > 0; --left) {
      Reader& reader = readers[(first + left) % kNeighbours];
      tokens += moves.emplace_back(random_move(reader, kLimits.rows / kNeighbours, random)).tokens;
    }
    machine.step(moves);
  }
}

class SameBits : public testing::TestWithParam<Setting> {};

TEST_P(SameBits, HoweverTheTokensAreChunkedBatchedForkedOrDrafted) {
  const int seed =
      testing::GTEST_FLAG(shuffle) ? testing::UnitTest::GetInstance()->random_seed() : 0;
  Random random(seed, std::hash<std::string>()(GetParam().preset));
  const Loaded loaded(GetParam());
  const std::vector<Text> texts = plain_runs(loaded, random);
  for (const Text& text : texts) {
    ASSERT_TRUE(std::ranges::all_of(text.logits, [](float x) { return std::isfinite(x); }));
  }
  {
    Machine machine(loaded, 2, Queue::kImmediate);
    read_in_fixed_chunks(machine, texts[0]);
    fork_and_diverge(machine, texts);
  }
  {
    Machine machine(loaded, 1, Queue::kDeferred);
    draft_across_boundaries(machine, texts[0]);
    rewind_and_diverge(machine, texts);
  }
  Machine machine(loaded, 3 + static_cast<int>(random.below(3)), Queue::kDeferred);
  do_everything_at_random(machine, texts, random);
}

std::vector<Setting> all_settings() {
  std::vector<Setting> settings;
  for (const std::string& kernels : available_kernels()) {
    if (kernels == "reference") continue;
    for (const std::string& preset : preset_names()) {
      settings.push_back({preset, kernels, Precision::kExact});
      settings.push_back({preset, kernels, Precision::kFast});
    }
  }
  return settings;
}

INSTANTIATE_TEST_SUITE_P(, SameBits, testing::ValuesIn(all_settings()),
                         testing::PrintToStringParamName());
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(SameBits);

class SameBitsAfterADraft : public SameBits {};

// Up to the most that --draft takes, which is longer than the rings of convolutions and small
// groups. Each draft runs beside a neighbour that reads only the accepted tokens.
TEST_P(SameBitsAfterADraft, OfEveryDepth) {
  constexpr int64_t kStart = 124;  // just before groups of 4 and of 128 end
  constexpr int64_t kMostRows = 65;
  Random random(1);
  const Loaded loaded(GetParam());
  Machine machine(loaded, 1, Queue::kImmediate, {kLength, kLength, kMostRows});
  const Text text = machine.run_whole(continued({}, kStart + kMostRows + 1, random));
  Reader base = machine.start(text);
  machine.read_to(base, kStart);
  const auto try_draft = [&](int64_t accepted, int64_t rows) {
    Reader drafted = base.fork(), plain = base.fork();
    machine.step({{&plain, accepted}, draft(drafted, accepted, rows)});
    machine.step({{&plain, 1}, {&drafted, 1}});
    EXPECT_TRUE(machine.state_of(drafted) == machine.state_of(plain)) << accepted << " of " << rows;
  };
  for (int64_t rows = 2; rows <= kMostRows; ++rows) {
    if (rows > kDefaultDraftTokens + 1) {
      try_draft(1 + random.below(rows), rows);
      continue;
    }
    for (int64_t accepted = 1; accepted <= rows; ++accepted) try_draft(accepted, rows);
  }
}

// Windows and compressors, and recurrent state.
INSTANTIATE_TEST_SUITE_P(, SameBitsAfterADraft,
                         testing::Values(Setting{"deepseek-v4-flash", "auto", Precision::kFast},
                                         Setting{"kimi-k3.1-pro", "auto", Precision::kFast}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace longskim
