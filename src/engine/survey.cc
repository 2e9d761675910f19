#include "engine/survey.h"

#include "kernels/op_handles.h"

namespace longskim {
namespace {

// A step of one chunk.
struct Imaginary {
  Imaginary(OpQueue& queue, ExpertRunner& experts, int64_t rows = 1)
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

}  // namespace

Survey::Survey(const Model& model) {
  Surveyor surveyor(*this, model.tensors());
  walk_decoding_step(model, surveyor, surveyor);
  if (!model.drafting()) return;
  Imaginary draft(surveyor, surveyor, std::max<int64_t>(model.drafting().block, 1));
  model.draft(draft.step, draft.ids, draft.step.tensor(1, model.drafting().kept_width));
}

void walk_decoding_step(const Model& model, OpQueue& queue, ExpertRunner& experts) {
  Imaginary one(queue, experts);
  model.logits(one.step, model.forward(one.step, one.ids));
}

}  // namespace longskim
