#include "analysis/device_check.h"

#include <boost/core/demangle.hpp>

#include <algorithm>
#include <cmath>
#include <deque>

#include "analysis/narrow_models.h"
#include "analysis/synth.h"
#include "base/interrupt.h"
#include "base/machine.h"
#include "base/random.h"
#include "base/temp_folder.h"
#include "engine/runner.h"
#include "engine/weights.h"
#include "kernels/forwarding_backend.h"
#include "kernels/gpu/gpu_backend.h"
#include "kernels/op_handles.h"

namespace longskim {
namespace {

constexpr int64_t kCheckBytes = int64_t{2} << 30;

// All but the table of chunks, which holds a back end's own addresses.
std::vector<Tensor> tensors_of(Op op) {
  struct Collector final : HandleVisitor {
    void on_batch(Batch& batch) override { chunks = batch.chunks.address; }
    void on_tensor(Tensor& tensor) override {
      if (tensor.address != chunks && tensor.rows > 0) found.push_back(tensor);
    }
    Address chunks = Address::kNull;
    std::vector<Tensor> found;
  } collector;
  visit_handles(op, collector);
  return collector.found;
}

using Bytes = std::vector<std::byte>;

template <class T>
std::vector<T> row_of(const Bytes& bytes, const Tensor& tensor, int64_t row) {
  std::vector<T> values(tensor.cols);
  std::memcpy(values.data(), bytes.data() + row * tensor.pitch, tensor.row_bytes());
  return values;
}

// Floats by their relative RMS error, choices by the share that is missing, codes by the share that
// differs.
double difference(const Tensor& tensor, const Bytes& found, const Bytes& expected) {
  double error = 0;
  double size = 1e-20;
  for (int64_t row = 0; row < tensor.rows; ++row) {
    if (tensor.element == Element::kF32) {
      const auto got = row_of<float>(found, tensor, row);
      for (size_t i = 0; const double wanted : row_of<float>(expected, tensor, row)) {
        const double value = got[i++];
        if (!std::isfinite(wanted)) continue;  // left over, in a part that the op does not write
        error += (value - wanted) * (value - wanted);
        size += wanted * wanted;
      }
      continue;
    }
    size += tensor.cols;
    if (tensor.element == Element::kI32) {
      const auto got = row_of<int32_t>(found, tensor, row);
      for (const int32_t wanted : row_of<int32_t>(expected, tensor, row)) {
        error += std::ranges::count(got, wanted) == 0;
      }
    } else {
      for (int64_t at = row * tensor.pitch; at < row * tensor.pitch + tensor.cols; ++at) {
        error += found[at] != expected[at];
      }
    }
  }
  return tensor.element == Element::kF32 ? std::sqrt(error / size) : error / size;
}

// Passes everything on, and shows `inspect` each tensor of an op once the op has run.
class Inspected final : public ForwardingBackend {
 public:
  using Inspector = std::function<void(const Op&, const Tensor&, Bytes&)>;

  Inspected(Backend& next, Inspector inspect)
      : ForwardingBackend(next), inspect_(std::move(inspect)) {}

  void submit(const Op& op) override {
    throw_if_interrupted();
    next_.submit(op);
    for (const Tensor& tensor : tensors_of(op)) {
      Bytes bytes((tensor.rows - 1) * tensor.pitch + tensor.row_bytes());
      next_.download(tensor.address, bytes);
      inspect_(op, tensor, bytes);
      next_.upload(tensor.address, bytes);
    }
  }

  // Zeroed, since some ops write only a part of a tensor.
  std::unique_ptr<Allocation> allocate(int64_t bytes, std::string_view purpose) override {
    auto allocation = next_.allocate(bytes, purpose);
    next_.upload(allocation->address(), Bytes(bytes));
    return allocation;
  }

 private:
  const Inspector inspect_;
};

void prefill_and_decode(const Model& model, const Weights& weights, int64_t prompt_tokens,
                        const BackendMaker& make, const Inspected::Inspector& inspect) {
  Budget budget(kCheckBytes);
  const std::unique_ptr<Backend> worker = make(budget);
  Inspected backend(*worker, inspect);
  weights.place(backend);
  const Route route(model.state());
  Runner runner(model, backend, route, budget, {.rows = prompt_tokens});
  Sequence sequence(route.state, backend, prompt_tokens + 1);
  Random random(1);
  for (const int64_t rows : {prompt_tokens, int64_t{1}}) {
    std::vector<TokenId> tokens(rows);
    for (TokenId& token : tokens) token = static_cast<TokenId>(random.below(model.vocabulary()));
    const Chunk chunk{&sequence, tokens, 1};
    runner.forward({&chunk, 1});
    runner.commit();
  }
}

}  // namespace

std::set<size_t> check_ops(const Config& config, Precision precision, int64_t prompt_tokens,
                           const BackendMaker& make) {
  const TempFolder folder;
  synthesize(config, 1, folder.path());
  const Checkpoint checkpoint(folder.path());
  const std::unique_ptr<Model> model = model_with_drafts(config, precision, checkpoint);
  const Weights weights(model->tensors(), checkpoint);

  std::deque<Bytes> on_cpu;
  prefill_and_decode(
      *model, weights, prompt_tokens,
      [&](Budget& budget) { return make_backend("auto", precision, usable_cores(), budget); },
      [&](const Op&, const Tensor&, Bytes& bytes) { on_cpu.push_back(bytes); });

  std::set<size_t> kinds;
  prefill_and_decode(
      *model, weights, prompt_tokens, make, [&](const Op& op, const Tensor& tensor, Bytes& bytes) {
        const bool rounds = precision == Precision::kFast || tensor.element != Element::kF32;
        const double found = difference(tensor, bytes, on_cpu.front());
        if (std::isnan(found) || found > (rounds ? 0.03 : 1e-4)) {
          const char* type = std::visit([](const auto& each) { return typeid(each).name(); }, op);
          throw Error(
              "{} differs from the CPU's result by {:.2g} of its size, on {} rows. Use "
              "--device cpu.",
              boost::core::demangle(type), found, tensor.rows);
        }
        kinds.insert(op.index());
        bytes = std::move(on_cpu.front());
        on_cpu.pop_front();
      });
  return kinds;
}

std::vector<Config> configs_for_checking() {
  std::vector<Config> configs = {preset_config("deepseek-v4.1-flash", PresetSize::kTiny),
                                 preset_config("glm-5.2", PresetSize::kTiny)};
  for (const NarrowModel& model : kNarrowModels) configs.push_back(model.config());
  return configs;
}

void check_gpus(Precision precision) {
  constexpr int64_t kPastEveryTopK = 140;
  const gpu::Module& module = gpu::cuda_module();
  for (int index = 0; index < module.device_count(); ++index) {
    try {
      module.open(index, precision);
    } catch (const Error&) {
      continue;  // the engine leaves it out too, and says why
    }
    for (const Config& config : configs_for_checking()) {
      check_ops(config, precision, kPastEveryTopK, [&](Budget& budget) {
        return std::make_unique<gpu::GpuBackend>(module.open(index, precision), budget, budget);
      });
    }
  }
}

}  // namespace longskim
