#include "engine/split_experts.h"

#include "engine/local_experts.h"
#include "layers/rehearsal.h"

namespace longskim {
namespace {

// A core multiplies an expert by about one token in the time that the bus takes to carry it.
int64_t rows_worth_streaming(const ExpertUse& use, int threads) {
  return ceil_div(int64_t{use.weights.gate.count} * std::max(threads, 2), use.chosen);
}

}  // namespace

SplitExperts::Job::Job(const Layer& own, Arena memory, int64_t rows)
    : layer(&own),
      arena(memory),
      x(arena.take(Element::kF32, rows, own.use.weights.gate.first.cols)),
      choices(arena.take(Element::kI32, rows, own.use.chosen)),
      out(arena.take(Element::kF32, rows * own.use.chosen, x.cols)) {}

SplitExperts::SplitExperts(const Placement& placement, std::span<const StoredMatrix> weights,
                           gpu::GpuGroup& gpus, Streams streams, std::unique_ptr<Backend> cpu,
                           int threads, int64_t most_rows)
    : gpus_(gpus), streams_(std::move(streams)), cpu_(std::move(cpu)) {
  Rehearsal rehearsal(*cpu_);
  for (const Placement::Experts& experts : placement.experts) {
    const int64_t rows = std::min(rows_worth_streaming(experts.use, threads) - 1, most_rows);
    const Layer& layer = layers_[experts.use.weights.gate.first.id] = {experts, rows};
    if (experts.all_resident()) continue;
    for (const WeightBank& bank : experts.use.weights.banks()) {
      streams_[experts.gpu]->prepare(bank);
      for (int32_t id = bank.first.id; id < bank.first.id + bank.count; ++id) {
        StoredMatrix matrix = weights[id];
        if (id - bank.first.id < experts.resident) matrix.values = nullptr;
        cpu_->place(id, matrix, WeightUse::kMatrix);
      }
    }
    Job largest(layer, Arena(), rows);
    run_on_cpu(largest, rehearsal);
    pinned_bytes_ = std::max(pinned_bytes_, largest.arena.peak());
  }
  cpu_->reserve_workspace(rehearsal.workspace());
  pinned_ = gpus.allocate_at({.pinned = true}, pinned_bytes_, "the CPU's experts");
  for (int gpu = 0; gpu < std::ssize(placement.gpus); ++gpu) {
    inputs_arrived_.push_back(gpus.gpu(gpu).device().make_event(/*timed=*/false));
  }
}

// Where both sides have experts, each leaves zeros for the other's, and the two are added.
void SplitExperts::run_on_cpu(Job& job, OpQueue& queue) {
  Tentative none;
  Step step(queue, job.arena, {}, none, *this, nullptr);
  if (job.layer->resident > 0) step.run(ops::Clear{job.out});
  run_experts(step, job.layer->use.weights, job.x, job.choices, job.out);
}

void SplitExperts::start(Step& step, const ExpertWeights& weights, const Tensor& x,
                         const Tensor& choices) {
  const Layer& layer = layers_.at(weights.gate.first.id);
  out_ = step.tensor(x.rows, choices.cols * x.cols);
  const Tensor out = out_.reshaped(x.cols);
  if (layer.all_resident()) return run_experts(step, weights, x, choices, out);

  if (x.rows > layer.most_cpu_rows) {
    return run_experts(step, weights, x, choices, out, [&](ops::ExpertMatmul op) {
      const WeightBank bank = op.weights;
      if (layer.resident > 0) step.run(op);
      for (int32_t next = layer.resident; next < bank.count;) {
        op.weights = streams_[layer.gpu]->fetch(bank, next);
        step.run(op);
      }
    });
  }

  job_.emplace(layer, Arena(pinned_->address(), pinned_bytes_), x.rows);
  step.run(ops::Copy{x, job_->x});
  step.run(ops::Copy{choices, job_->choices});
  gpus_.gpu(layer.gpu).device().record(*inputs_arrived_[layer.gpu], gpu::Lane::kOps);
  if (layer.resident == 0) return;
  step.run(ops::Clear{out});
  run_experts(step, weights, x, choices, out);
}

Tensor SplitExperts::finish(Step& step) {
  if (!job_) return out_;
  const Layer& layer = *job_->layer;
  gpu::GpuBackend& gpu = gpus_.gpu(layer.gpu);
  gpu.begin_waiting_for_experts();
  inputs_arrived_[layer.gpu]->wait();
  run_on_cpu(*job_, *cpu_);
  gpu.end_waiting_for_experts();

  const Tensor from_cpu = job_->out.reshaped(out_.cols);
  step.run(layer.resident > 0 ? Op(ops::Add{from_cpu, out_}) : ops::Copy{from_cpu, out_});
  job_.reset();
  return out_;
}

}  // namespace longskim
