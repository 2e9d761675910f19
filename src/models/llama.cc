// Llama, the plain decoder: dense attention and a dense feed-forward in every layer. Qwen3 is the
// same with a norm on each query and key head.
#include <cmath>

#include "layers/grouped_attention.h"
#include "models/declarations.h"
#include "models/families.h"
#include "models/frequencies.h"

namespace longskim {
namespace {

struct LlamaSettings {
  explicit LlamaSettings(const Config& config) : c(config) {
    c.require("hidden_act", {R"("silu")"});
    c.require("attention_bias", {"false"});
    c.require("mlp_bias", {"false"});
    c.require("use_sliding_window", {"false"});
    c.require("rope_interleaved", {"false"});
    c.require("partial_rotary_factor", {"1"});

    rope.require("partial_rotary_factor", {"1"});
    if (heads % key_heads != 0) c.refuse("num_key_value_heads", "a divisor of num_attention_heads");
    if (head_width % 2 != 0 || head_width == 0) c.refuse("head_dim", "an even number above 0");
  }

  // YaRN lengthens queries and keys alike.
  float score_scale() const {
    double gain = 1;
    if (scaling_type(rope) == "yarn") {
      const double factor = std::max(rope.positive("factor"), 1.0);
      gain = rope.positive("attention_factor", 0.1 * std::log(factor) + 1);
    }
    return gain * gain / std::sqrt(head_width);
  }

  Config c;
  int64_t width = c.size("hidden_size");
  int64_t hidden = c.size("intermediate_size");
  int64_t layers = c.integer("num_hidden_layers", 1, Model::kMaxLayers);
  int64_t heads = c.integer("num_attention_heads", 1, Model::kMaxHeads);
  int64_t key_heads = c.size("num_key_value_heads", heads);
  int64_t head_width = c.size("head_dim", width / heads);
  float eps = c.positive("rms_norm_eps", 1e-6);
  bool tied = c.flag("tie_word_embeddings");
  bool half = c.text("dtype", c.text("torch_dtype", "")) == "float16";
  Config rope = rope_settings(c);
  double theta = rope.positive("rope_theta", c.positive("rope_theta", 10000));
};

class Llama final : public Model {
 public:
  Llama(const LlamaSettings& s, Precision precision, bool head_norms) : Model(precision) {
    vocabulary_ = s.c.size("vocab_size");
    context_limit_ = s.c.integer("max_position_embeddings", 1, kMaxContext);
    const TensorScope top(tensors_, "", s.half ? Release::kF16 : Release::kBf16);
    tensors_.skipped = {"rotary_emb.inv_freq", "lm_head.weight"};  // a copy, if the head is tied

    embedding_ = top.embedding("model.embed_tokens", vocabulary_, s.width, s.tied ? 0.1F : 1);
    rotary_ = {top.computed(scaled_frequencies(s.theta, s.head_width, s.rope)),
               ops::Pairing::kSplit};
    for (int64_t i = 0; i < s.layers; ++i) {
      const TensorScope t = top.layer("model.layers.", i);
      layers_.push_back({.attention_norm = {t.gains("input_layernorm", s.width), s.eps},
                         .attention = attention(s, t.under("self_attn."), head_norms),
                         .feed_forward_norm = {t.gains("post_attention_layernorm", s.width), s.eps},
                         .feed_forward = declare_feed_forward(t.under("mlp."), s.width, s.hidden)});
    }
    final_norm_ = {top.gains("model.norm", s.width), s.eps};
    head_ = s.tied ? embedding_ : top.matrix("lm_head", vocabulary_, s.width);
  }

  Tensor forward(Step& step, const Tensor& token_ids) const override {
    const Tensor residual = step.lookup(embedding_, token_ids);
    const Rotation rotation(step, rotary_);
    for (int number = 0; const Layer& layer : layers_) {
      step.begin_layer(number++);
      const Step::Scope scope(step);
      Tensor x = layer.attention_norm(step, residual);
      step.run(ops::Add{layer.attention(step, x, rotation), residual});
      x = layer.feed_forward_norm(step, residual);
      step.run(ops::Add{layer.feed_forward(step, x), residual});
    }
    return residual;
  }

  Tensor logits(Step& step, const Tensor& residual) const override {
    return step.project(head_, final_norm_(step, residual));
  }

 private:
  struct Layer {
    RmsNorm attention_norm;
    GroupedAttention attention;
    RmsNorm feed_forward_norm;
    FeedForward feed_forward;
  };

  GroupedAttention attention(const LlamaSettings& s, const TensorScope& t, bool head_norms) {
    const auto head_norm = [&](const char* stem) {
      return head_norms ? RmsNorm{t.gains(stem, s.head_width), s.eps} : RmsNorm{};
    };
    const RowFormat row = stored_as({RowEncoding::kBf16, s.head_width});
    return {.query = t.matrix("q_proj", s.heads * s.head_width, s.width),
            .key = t.matrix("k_proj", s.key_heads * s.head_width, s.width),
            .value = t.matrix("v_proj", s.key_heads * s.head_width, s.width),
            .output = t.matrix("o_proj", s.width, s.heads * s.head_width),
            .query_norm = head_norm("q_norm"),
            .key_norm = head_norm("k_norm"),
            .keys = state_.log(row, s.key_heads),
            .values = state_.log(row, s.key_heads),
            .scale = s.score_scale()};
  }

  Weight embedding_;
  Rotary rotary_;
  std::vector<Layer> layers_;
  RmsNorm final_norm_;
  Weight head_;
};

}  // namespace

std::unique_ptr<Model> make_llama(const Config& config, Precision precision, Drafts /*none*/) {
  return std::make_unique<Llama>(LlamaSettings(config), precision, /*head_norms=*/false);
}

std::unique_ptr<Model> make_qwen3(const Config& config, Precision precision, Drafts /*none*/) {
  return std::make_unique<Llama>(LlamaSettings(config), precision, /*head_norms=*/true);
}

}  // namespace longskim
