#include "analysis/plan/speeds.h"

#include "analysis/plan/spread.h"
#include "engine/survey.h"

namespace longskim {
namespace {

// A prompt's time is summed over so many stretches. Its speed falls smoothly with depth.
constexpr int64_t kStretches = 16;

class StepEstimate {
 public:
  StepEstimate(const Model& model, std::span<const StoredMatrix> stored,
               const MachineProfile& machine, const Housing& housing, int64_t sequences,
               int64_t tokens)
      : ops_(ops_of_step(model, sequences * tokens, sequences)),
        spread_(model, housing.shares, sequences * tokens, machine),
        stored_(stored),
        machine_(machine),
        housing_(housing),
        sequences_(sequences),
        tokens_(tokens) {}

  StageTimes per_token(int64_t depth) const { return per_token(ops_, depth); }

  StageTimes per_token(std::span<const Op> ops, int64_t depth) const {
    StageTimes times;
    for (const Op& op : ops) {
      const Work work = work_of(op, stored_, {sequences_, tokens_, depth});
      times[work.stage] += seconds_of(work, spread_.busiest_part(op)) / (sequences_ * tokens_);
    }
    times[Stage::kExchange] = spread_.exchange_seconds / (sequences_ * tokens_);
    return times;
  }

  double exchanged_bytes() const { return spread_.exchanged_bytes; }

  double undivided_share(int64_t depth) const {
    double all = 0, experts = 0;
    for (const Op& op : ops_) {
      const Work work = work_of(op, stored_, {sequences_, tokens_, depth});
      all += work.bytes;
      if (work.source == Work::Source::kExperts) experts += work.bytes;
    }
    return 1 - experts / all;
  }

 private:
  double seconds_of(const Work& work, double busiest_part) const {
    const bool of_experts = work.source == Work::Source::kExperts;
    const double on_gpus = of_experts ? housing_.experts_on_gpus : housing_.uses_gpus ? 1 : 0;
    const double on_disk = of_experts                            ? housing_.experts_on_disk
                           : work.source == Work::Source::kState ? 0
                                                                 : housing_.shared_on_disk;
    double seconds = (1 - on_gpus) * busiest_part * machine_.cpu_seconds(work);
    if (on_gpus > 0) seconds += on_gpus * machine_.gpu.roofline_seconds(work);
    if (machine_.disk_bytes_per_s > 0) seconds += on_disk * work.bytes / machine_.disk_bytes_per_s;
    return seconds;
  }

  const std::vector<Op> ops_;
  const Spread spread_;
  const std::span<const StoredMatrix> stored_;
  const MachineProfile& machine_;
  const Housing& housing_;
  const int64_t sequences_, tokens_;
};

}  // namespace

std::set<std::string_view> kernels_of(const Model& model, std::span<const StoredMatrix> stored) {
  std::set<std::string_view> kernels;
  for (const Op& op : ops_of_step(model, 1, 1)) kernels.insert(work_of(op, stored, {}).kernel);
  return kernels;
}

std::vector<SpeedAtDepth> estimate_speeds(const Model& model, std::span<const StoredMatrix> stored,
                                          const EngineOptions& options,
                                          const MachineProfile& machine, const Housing& housing,
                                          int64_t reasoning_tokens) {
  const int64_t context = *options.context;
  const StepEstimate decode(model, stored, machine, housing, 1, 1);
  const StepEstimate batch(model, stored, machine, housing, options.sequences, 1);
  const StepEstimate prefill(model, stored, machine, housing, 1, std::min(housing.chunk, context));

  const std::vector<Op> lower_layers = ops_before_tail(model, std::min(housing.chunk, context));

  std::vector<int64_t> depths = {4 << 10, 32 << 10, 128 << 10, 256 << 10, 512 << 10};
  std::erase_if(depths, [&](int64_t depth) { return depth >= context; });
  depths.push_back(context);
  std::vector<SpeedAtDepth> speeds;
  double so_far = 0;
  for (int64_t start = 0; const int64_t depth : depths) {
    const double stretch = 1.0 * (depth - start) / kStretches;
    for (int64_t i = 0; i < kStretches; ++i) {
      const int64_t middle = start + (i + 0.5) * stretch - housing.chunk / 2.0;
      so_far += stretch * prefill.per_token(lower_layers, std::max<int64_t>(middle, 0)).total();
    }
    const int64_t tail = std::min(model.tail(), depth);
    const int64_t in_tail = depth - tail / 2;
    const double prompt = so_far + tail * (prefill.per_token(in_tail).total() -
                                           prefill.per_token(lower_layers, in_tail).total());
    const double reasoning =
        reasoning_tokens * decode.per_token(depth + reasoning_tokens / 2).total();
    speeds.push_back({depth, decode.per_token(depth), prefill.per_token(depth),
                      1 / batch.per_token(depth).total(), prompt, prompt + reasoning,
                      decode.exchanged_bytes(), decode.undivided_share(depth)});
    start = depth;
  }
  return speeds;
}

}  // namespace longskim
