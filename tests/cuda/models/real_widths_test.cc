// Tiny models have odd widths, which the tensor-core kernels leave to the plain ones. These models
// are small too, but their heads are as wide as the released ones. They read a prompt and then
// decode, so that graphs and overlapped kernels are in use.
#include <cmath>

#include "cuda/on_gpu.h"
#include "engine/engine.h"
#include "engine/tiny_model.h"

namespace longskim {
namespace {

struct Variant {
  const char* preset;
  const char* patch;  // on the preset's slice
};

constexpr Variant kVariants[] = {
    {"qwen3", R"({"num_hidden_layers": 2, "hidden_size": 256, "intermediate_size": 512,
                  "num_attention_heads": 4, "num_key_value_heads": 2})"},
    {"deepseek-v4-flash", R"({"hidden_size": 256, "q_lora_rank": 128, "o_lora_rank": 32,
                              "index_topk": 64, "n_routed_experts": 16,
                              "moe_intermediate_size": 128})"},
    {"deepseek-v4.1-flash", R"({"text_config": {
        "num_hidden_layers": 2, "hidden_size": 256, "q_lora_rank": 128, "o_lora_rank": 32,
        "index_topk": 4, "candidate_topk_blocks": 5, "candidate_block_size": 2,
        "n_routed_experts": 16, "moe_intermediate_size": 128}})"},
    {"kimi-k2.6", R"({"text_config": {
        "num_hidden_layers": 1, "hidden_size": 256, "q_lora_rank": 128, "num_attention_heads": 8,
        "n_routed_experts": 16, "moe_intermediate_size": 256}})"},
    {"deepseek-v3.2", R"({"num_hidden_layers": 1, "hidden_size": 256, "q_lora_rank": 128,
                          "num_attention_heads": 64, "index_topk": 128, "n_routed_experts": 16,
                          "num_experts_per_tok": 4, "moe_intermediate_size": 128})"},
    {"kimi-k3.1-pro", R"({"text_config": {
        "hidden_size": 256, "q_lora_rank": 128, "num_attention_heads": 32,
        "linear_attn_config": {"num_heads": 2}, "dsa_config": {"index_topk": 128},
        "num_experts": 16, "num_experts_per_token": 4, "moe_intermediate_size": 128,
        "routed_expert_hidden_size": 128, "attn_res_block_size": 2}})"}};

// Each top-k of a run, step by step in the order made.
using Choices = std::vector<std::vector<std::vector<int32_t>>>;

// Rounding flips a few near ties, and each flip would hide the error that is being measured. So
// the first run's choices are recorded, and the others are made to follow them.
class Recorder final : public ChoiceWatcher {
 public:
  Recorder(Backend& backend, Choices& choices) : backend_(backend), choices_(choices) {}

  void start_step() { choices_.emplace_back(); }
  void on_choice(Choice /*choice*/, int /*layer*/, const Tensor& chosen) override {
    auto& values = choices_.back().emplace_back(chosen.rows * chosen.cols);
    backend_.download(chosen.address, std::as_writable_bytes(std::span(values)));
  }

 private:
  Backend& backend_;
  Choices& choices_;
};

// Uploads a step's choices before it, so that the step itself never waits.
class Follower final : public ChoiceWatcher {
 public:
  Follower(Backend& backend, const Choices& choices) : backend_(backend), step_(choices.begin()) {
    for (const auto& first_and_largest : choices[0]) {
      copies_.push_back(backend.allocate(4 * std::ssize(first_and_largest), "choices"));
    }
  }

  void start_step() {
    for (size_t i = 0; i < copies_.size(); ++i) {
      backend_.upload(copies_[i]->address(), std::as_bytes(std::span((*step_)[i])));
    }
    ++step_;
    next_ = 0;
  }
  void on_choice(Choice /*choice*/, int /*layer*/, const Tensor& chosen) override {
    Tensor source = chosen;
    source.address = copies_.at(next_++)->address();
    backend_.submit(ops::Copy{source, chosen});
  }

 private:
  Backend& backend_;
  Choices::const_iterator step_;
  std::vector<std::unique_ptr<Allocation>> copies_;
  size_t next_ = 0;
};

class RealWidths : public testing::TestWithParam<Variant> {
 protected:
  RealWidths() {
    synthesize(preset_config(GetParam().preset, PresetSize::kSlice).patched(GetParam().patch), 1,
               folder_.path());
  }

  // The logits of every token.
  template <class Watcher>
  Floats run(DeviceChoice device, Precision precision) {
    EngineOptions options{.precision = precision, .context = 2048};
    options.device = device;
    options.step = {.rows = steps_[0], .logit_rows = steps_[0]};
    Engine engine(folder_.path(), options);
    Watcher watcher(engine.backend(), choices_);
    Sequence sequence = engine.new_sequence();
    Random random(1);
    Floats logits;
    for (const int64_t rows : steps_) {
      const Tokens tokens = continued({}, rows, random);
      const Chunk chunk{&sequence, tokens, rows};
      watcher.start_step();
      engine.runner().forward({&chunk, 1}, &watcher);
      engine.runner().commit();
      for (int64_t row = 0; row < rows; ++row) {
        const auto found = engine.runner().logits(row);
        logits.insert(logits.end(), found.begin(), found.end());
      }
    }
    return logits;
  }

  const std::vector<int64_t> steps_ =
      on_hardware() ? std::vector<int64_t>{600, 130, 33, 5, 1, 1, 1, 1, 1, 1, 3, 3, 3, 1}
                    : std::vector<int64_t>{18, 1, 1, 1};
  TempFolder folder_;
  Choices choices_;
};

// Of the worst token, as a share of the length of its logits.
double worst_error(const Floats& found, const Floats& expected) {
  constexpr size_t kVocabulary = 320;
  double worst = 0;
  for (size_t first = 0; first < found.size(); first += kVocabulary) {
    Floats errors(kVocabulary);
    for (size_t i = 0; i < kVocabulary; ++i) errors[i] = found[first + i] - expected[first + i];
    const double error =
        length_of(errors) / length_of(std::span(expected).subspan(first, kVocabulary));
    worst = std::max(worst, std::isnan(error) ? INFINITY : error);
  }
  return worst;
}

TEST_P(RealWidths, FastIsRepeatableAndCloseToTheCpusExact) {
  const Floats exact = run<Recorder>(DeviceChoice::kCpu, Precision::kExact);
  const Floats on_cpu = run<Follower>(DeviceChoice::kCpu, Precision::kFast);
  const Floats on_gpu = run<Follower>(DeviceChoice::kCuda, Precision::kFast);
  fmt::print("{}: the worst token errs by {:.4f} on the GPU and {:.4f} on the CPU\n",
             GetParam().preset, worst_error(on_gpu, exact), worst_error(on_cpu, exact));
  // State of four bits costs more than that on either.
  EXPECT_LE(worst_error(on_gpu, exact), std::max(0.03, 1.5 * worst_error(on_cpu, exact)));
  if (!on_hardware()) return;
  EXPECT_TRUE(has_same_bits(run<Follower>(DeviceChoice::kCuda, Precision::kFast), on_gpu));
  EXPECT_LE(worst_error(run<Follower>(DeviceChoice::kCuda, Precision::kExact), exact), 1e-4);
}

INSTANTIATE_TEST_SUITE_P(, RealWidths, testing::ValuesIn(kVariants),
                         [](const auto& tested) { return as_test_name(tested.param.preset); });

}  // namespace
}  // namespace longskim
