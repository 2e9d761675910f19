// However a model is spread over GPUs and host memory, its logits are those of the CPU.
#include "engine/placement.h"

#include <cmath>

#include "cuda/on_gpu.h"
#include "engine/engine.h"
#include "engine/tiny_model.h"
#include "kernels/gpu/gpu_group.h"

namespace longskim {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr int64_t kPrompt = 28;

// A prompt that is long enough to stream experts, a draft of which one token is dropped, steps that
// are replayed, and a fork.
Floats logits_of_a_conversation(Engine& engine) {
  Random random(1);
  Floats logits;
  const auto feed = [&](Sequence& sequence, int64_t rows, int64_t accepted) {
    const Tokens tokens = continued({}, rows, random);
    const Chunk chunk{&sequence, tokens, 1, accepted < rows};
    engine.runner().forward({&chunk, 1});
    logits.insert(logits.end(), engine.runner().logits(0).begin(), engine.runner().logits(0).end());
    engine.runner().commit({&accepted, 1});
  };
  Sequence sequence = engine.new_sequence();
  feed(sequence, kPrompt, kPrompt);
  feed(sequence, 3, 2);
  for (int step = 0; step < 3; ++step) feed(sequence, 1, 1);
  if (const int64_t rows = engine.runner().draft_rows(); rows > 0) {
    engine.runner().draft(sequence, Tokens(engine.model().drafting().block ? rows : 1, 7));
    logits.insert(logits.end(), engine.runner().logits(0).begin(), engine.runner().logits(0).end());
  }
  Sequence fork = sequence.fork();
  feed(fork, 1, 1);
  return logits;
}

class Placed : public testing::TestWithParam<std::string> {
 protected:
  static EngineOptions options(DeviceChoice device, int64_t context = 256) {
    return {.precision = Precision::kExact,
            .threads = 2,
            .context = context,
            .sequences = 2,
            .step = {kPrompt, 1, 3},
            .device = device};
  }

  static EngineOptions capped(int64_t gpu_memory, int64_t context = 256) {
    EngineOptions capped = options(DeviceChoice::kCuda, context);
    capped.gpu_memory = gpu_memory;
    return capped;
  }

  static Budget& first_gpu(Engine& engine) {
    return dynamic_cast<gpu::GpuGroup&>(engine.backend()).budget(0);
  }

  int64_t bytes_on_one_gpu(int64_t context = 256) const {
    Engine engine(model_.path(), options(DeviceChoice::kCuda, context));
    EXPECT_THAT(engine.description(), Not(testing::ContainsRegex(" and |RAM")));
    return first_gpu(engine).used();
  }

  // The least cap that is accepted, to a kilobyte.
  int64_t least_bytes(int64_t context = 256) const {
    int64_t enough = bytes_on_one_gpu(context) + (64 << 10);
    for (int64_t step = enough / 2; step > 512; step /= 2) {
      try {
        const Engine engine(model_.path(), capped(enough - step, context));
        enough -= step;
      } catch (const BadInput& error) {
        EXPECT_THAT(error.what(), HasSubstr("more of a GPU's memory. Raise --gpu-memory"));
      }
    }
    return enough;
  }

  // Returns where things were placed.
  std::string check(const EngineOptions& placed) const {
    Engine cpu(model_.path(), options(DeviceChoice::kCpu));
    Engine engine(model_.path(), placed);
    const int64_t at_start = first_gpu(engine).used();
    EXPECT_TRUE(is_within(logits_of_a_conversation(engine), logits_of_a_conversation(cpu), 1e-3))
        << engine.description();
    EXPECT_EQ(first_gpu(engine).peak(), at_start) << "a step took memory that was not set aside";
    return engine.description();
  }

  const TinyModel model_{GetParam()};
};

TEST_P(Placed, ExpertsThatDoNotFitRunOnTheCpuOrAreStreamed) {
  const int64_t least = least_bytes();
  EXPECT_THAT(check(capped(least)), HasSubstr("experts in RAM"));
  EXPECT_THAT(check(capped(least + (100 << 10))), HasSubstr("experts in RAM"));
}

TEST_P(Placed, LatentsOfALongContextStayInRam) {
  constexpr int64_t kLong = 16 << 10;
  EXPECT_THAT(check(capped(least_bytes(kLong), kLong)), HasSubstr("latents in RAM"));
}

TEST_P(Placed, LayersAreSharedAmongGpus) {
  if (gpu::cuda_module().device_count() < 2) GTEST_SKIP() << "there is only one GPU";
  EXPECT_THAT(check(capped(bytes_on_one_gpu() - 1)), HasSubstr(" and "));
}

TEST_P(Placed, TheContextShrinksToWhatFits) {
  EngineOptions unsaid = capped(bytes_on_one_gpu(1024));
  unsaid.context.reset();
  Engine engine(model_.path(), unsaid);
  EXPECT_GE(engine.context(), 1024);
  EXPECT_THAT([&] { engine.check_length(engine.context() + 1, "the prompt"); },
              is_refused_with("the most that fits in --gpu-memory"));
}

INSTANTIATE_TEST_SUITE_P(, Placed,
                         testing::Values("deepseek-v4-flash", "kimi-k3.1-pro", "glm-5.2",
                                         "deepseek-v4.1-flash"),
                         [](const auto& preset) { return as_test_name(preset.param); });

}  // namespace
}  // namespace longskim
