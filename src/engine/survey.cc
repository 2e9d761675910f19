#include "engine/survey.h"

#include "engine/local_experts.h"
#include "kernels/op_handles.h"

namespace longskim {
namespace {

// A step of one chunk.
struct Imaginary {
  Imaginary(OpQueue& queue, ExpertRunner& experts, int64_t rows)
      : ids(arena.take(Element::kI32, rows, 1)),
        step(queue, arena, {arena.take(Element::kByte, 1, sizeof(ChunkInfo)), ids}, none, experts,
             nullptr) {}

  Arena arena;
  Tensor ids;
  Tentative none;
  Step step;
};

class Surveyor final : public OpQueue, public ExpertRunner, private HandleVisitor {
 public:
  Surveyor(Survey& survey, const TensorTable& table) : survey_(survey), table_(table) {
    survey.layers.resize(1);
  }

  void begin_layer(int layer, const Tensor& /*live*/) override {
    LONGSKIM_CHECK(layer + 1 >= std::ssize(survey_.layers));
    survey_.layers.resize(layer + 1);
  }

  void submit(const Op& op) override {
    Op copy = op;
    visit_handles(copy, *this);
    if (const auto* select = std::get_if<ops::Select>(&op)) {
      survey_.scanned_logs.insert(select->keys.offset);
    } else if (const auto* attend = std::get_if<ops::Attend>(&op);
               attend && attend->keys && !attend->selection) {
      survey_.scanned_logs.insert({attend->keys.offset, attend->values.offset});
    }
  }

  void start(Step& step, const ExpertWeights& weights, const Tensor& x,
             const Tensor& choices) override {
    current().experts.push_back({weights, choices.cols});
    out_ = step.tensor(x.rows, choices.cols * x.cols);
  }
  Tensor finish(Step& /*step*/) override { return out_; }

 private:
  LayerUse& current() { return survey_.layers.back(); }

  void on_weight(Weight& weight) override {
    if (!table_.entries[weight.id].stays_on_host) current().weights.insert(weight.id);
  }
  void on_log(Log& log) override { current().logs.insert(log.offset); }
  void on_carry(Carry& carry) override { current().carries.insert(carry.offset); }

  Survey& survey_;
  const TensorTable& table_;
  Tensor out_;
};

struct OpRecorder final : OpQueue {
  void submit(const Op& op) override { ops.push_back(op); }

  std::vector<Op> ops;
  LocalExperts experts;
};

void walk_step(const Model& model, OpQueue& queue, ExpertRunner& experts, int64_t rows,
               int64_t logit_rows) {
  Imaginary all(queue, experts, rows);
  model.logits(all.step, model.forward(all.step, all.ids).row_range(0, logit_rows));
}

void walk_draft(const Model& model, OpQueue& queue, ExpertRunner& experts) {
  if (!model.drafting()) return;
  Imaginary draft(queue, experts, std::max<int64_t>(model.drafting().block, 1));
  model.draft(draft.step, draft.ids, draft.step.tensor(1, model.drafting().kept_width));
}

}  // namespace

Survey::Survey(const Model& model) {
  Surveyor surveyor(*this, model.tensors());
  walk_step(model, surveyor, surveyor, 1, 1);
  walk_draft(model, surveyor, surveyor);
}

std::vector<Op> ops_of_step(const Model& model, int64_t rows, int64_t logit_rows) {
  OpRecorder recorder;
  walk_step(model, recorder, recorder.experts, rows, logit_rows);
  return std::move(recorder.ops);
}

std::vector<Op> ops_before_tail(const Model& model, int64_t rows) {
  OpRecorder recorder;
  Imaginary all(recorder, recorder.experts, rows);
  all.step.keep_when_shedding({});
  model.logits(all.step, model.forward(all.step, all.ids).row_range(0, 1));
  return std::move(recorder.ops);
}

std::vector<Op> ops_of_draft(const Model& model) {
  OpRecorder recorder;
  walk_draft(model, recorder, recorder.experts);
  return std::move(recorder.ops);
}

}  // namespace longskim
