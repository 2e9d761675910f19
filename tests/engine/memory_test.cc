// Memory is planned, then enforced.
#include <atomic>
#include <cstdlib>
#include <new>

#include "engine/engine.h"
#include "tiny_model.h"

namespace {

std::atomic<int64_t> heap_allocations;

}  // namespace

// Every form that plain `delete` may free is replaced, so that a sanitizer sees matching pairs.
[[gnu::noinline]] void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  heap_allocations.fetch_add(1, std::memory_order_relaxed);
  return std::malloc(std::max<size_t>(bytes, 1));
}
[[gnu::noinline]] void* operator new(size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t /*bytes*/) noexcept {
  std::free(memory);
}

namespace longskim {
namespace {

class Memory : public testing::TestWithParam<std::string> {
 protected:
  void feed(Engine& engine, Sequence& sequence, int64_t count) {
    for (; count > 0; count -= engine.runner().limits().rows) {
      const Tokens tokens = continued({}, std::min(count, engine.runner().limits().rows), random_);
      run_and_commit(engine, {&sequence, tokens, 1});
    }
  }

  const TinyModel model_{GetParam()};
  Random random_{1};
};

TEST_P(Memory, StepsAllocateNothingOncePagesExist) {
  Engine engine(model_.path(), {.threads = 2, .context = 512, .sequences = 2, .step = {160, 8, 4}});
  Sequence first = engine.new_sequence(), second = engine.new_sequence();
  const Tokens text = continued({}, 150, random_);
  const std::span<const TokenId> tokens = text;
  const std::vector<Chunk> steps[] = {
      {{&first, tokens, 1}},
      {{&first, tokens.first(1), 1}},
      {{&second, tokens.first(60)}, {&first, tokens.first(4), 4, true}}};

  const int64_t before_pages = heap_allocations;
  first.prepare(200);
  second.prepare(200);
  const int64_t before_steps = heap_allocations;
  engine.budget().reset_peak();
  const int64_t bytes = engine.budget().used();
  for (const std::vector<Chunk>& chunks : steps) {
    engine.runner().forward(chunks);
    engine.runner().commit();
  }
  const int64_t after_steps = heap_allocations;
  EXPECT_GT(before_steps, before_pages) << "the counter sees nothing";
  EXPECT_EQ(after_steps, before_steps);
  EXPECT_EQ(engine.budget().peak(), bytes);
}

TEST_P(Memory, OnlyPagesGrowWithDepth) {
  Engine engine(model_.path(), {.threads = 1, .step = {64}});
  Engine short_engine(model_.path(), {.threads = 1, .context = 64, .step = {64}});
  ASSERT_EQ(engine.context(), engine.model().context_limit());
  EXPECT_EQ(engine.budget().used(), short_engine.budget().used());

  const StateLayout& state = engine.model().state();
  Sequence sequence = engine.new_sequence();
  feed(engine, sequence, 64);
  const int64_t shallow = engine.budget().peak();
  feed(engine, sequence, 576);
  EXPECT_EQ(engine.budget().peak() - shallow, (state.pages_for(640) - 1) * state.page_bytes());
}

TEST_P(Memory, TheLongestResidentContextFitsToTheByte) {
  EngineOptions options{.threads = 2, .context = 512, .sequences = 2, .step = {100}};
  {
    Engine roomy(model_.path(), options);
    options.memory = roomy.budget().used() + 2 * roomy.model().state().sequence_bytes(512);
  }
  options.context.reset();
  Engine engine(model_.path(), options);
  ASSERT_EQ(engine.context(), 512);
  Sequence first = engine.new_sequence(), second = engine.new_sequence();
  feed(engine, first, 512);
  feed(engine, second, 512);
  EXPECT_EQ(engine.budget().peak(), options.memory);

  options.context = 512;
  options.memory = engine.budget().limit() - 1;
  Engine streaming(model_.path(), options);
  ASSERT_NE(streaming.route().streamed, nullptr);
  Sequence sequence = streaming.new_sequence();
  sequence.prepare(3);
  const Tokens tokens = continued({}, 3, random_);
  const int64_t before = heap_allocations;
  run_and_commit(streaming, {&sequence, tokens, 1});
  EXPECT_EQ(heap_allocations, before) << "nor does a step that streams allocate";
}

TEST_P(Memory, AContextShorterThanADraftStillStarts) {
  Engine engine(model_.path(), {.threads = 1, .context = 3, .step = {512, 8, 8}});
  EXPECT_THAT(engine.runner().limits(), testing::FieldsAre(3, 3, 3));
}

INSTANTIATE_TEST_SUITE_P(, Memory, testing::ValuesIn(preset_names()), named_by_preset);

}  // namespace
}  // namespace longskim
