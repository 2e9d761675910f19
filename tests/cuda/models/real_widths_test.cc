// The narrow models read a prompt and then decode, so that graphs and overlapped kernels are in
// use.
#include <cmath>

#include "analysis/narrow_models.h"
#include "cuda/on_gpu.h"
#include "engine/engine.h"
#include "engine/tiny_model.h"

namespace longskim {
namespace {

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

class RealWidths : public testing::TestWithParam<NarrowModel> {
 protected:
  RealWidths() { synthesize(GetParam().config(), 1, folder_.path()); }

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

INSTANTIATE_TEST_SUITE_P(, RealWidths, testing::ValuesIn(kNarrowModels),
                         [](const auto& tested) { return as_test_name(tested.param.preset); });

}  // namespace
}  // namespace longskim
