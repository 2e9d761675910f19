#include "engine/survey.h"

#include "kernels/op_handles.h"

namespace longskim {
namespace {

class Surveyor final : public OpQueue, public ExpertRunner, private HandleVisitor {
 public:
  explicit Surveyor(Survey& survey) : survey_(survey) { survey.layers.resize(1); }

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

  void on_weight(Weight& weight) override { current().weights.insert(weight.id); }
  void on_log(Log& log) override { current().logs.insert(log.offset); }
  void on_carry(Carry& carry) override { current().carries.insert(carry.offset); }

  Survey& survey_;
  Tensor out_;
};

}  // namespace

Survey::Survey(const Model& model) {
  Surveyor surveyor(*this);
  walk_decoding_step(model, surveyor, surveyor);
}

void walk_decoding_step(const Model& model, OpQueue& queue, ExpertRunner& experts) {
  Arena arena;
  const Tensor one_id = arena.take(Element::kI32, 1, 1);
  Tentative none;
  Step step(queue, arena, {arena.take(Element::kByte, 1, sizeof(ChunkInfo)), one_id}, none, experts,
            nullptr);
  model.logits(step, model.forward(step, one_id));
}

}  // namespace longskim
