#include "cuda/on_gpu.h"
#include "engine/serving.h"

namespace longskim {
namespace {

TEST(GpuCache, StateStoredByOneDeviceServesTheOther) {
  const TinyModel model("kimi-k3.1-pro");
  const TempFolder cache;
  Random random(1);
  Tokens prompt;
  for (const DeviceChoice device : {DeviceChoice::kCuda, DeviceChoice::kCpu, DeviceChoice::kCuda}) {
    const int64_t stored = std::ssize(prompt);
    prompt = continued(prompt, stored + 9, random);
    const Request request{
        .prompt = prompt, .sampling = {.temperature = 0}, .max_tokens = 3, .top_scores = 0};
    EngineOptions options{.precision = Precision::kExact,
                          .context = 64,
                          .step{.rows = 32, .logit_rows = 4, .tentative_rows = 4}};
    Engine on_cpu(model.path(), options);
    Scheduler fresh(on_cpu);
    const Reply cold = serve(fresh, request);

    options.device = device;
    Engine engine(model.path(), options);
    Scheduler scheduler(engine, {.disk = {cache.path(), 1 << 30}});
    const Reply reply = serve(scheduler, request);
    scheduler.roster().disk().close();
    EXPECT_EQ(reply.reused_tokens, stored);
    ASSERT_EQ(reply.tokens, cold.tokens);
    EXPECT_NEAR(reply.scores.back().logprob, cold.scores.back().logprob, 1e-3);
  }
}

}  // namespace
}  // namespace longskim
