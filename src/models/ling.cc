// inclusionAI's Ling 3.0: Kimi Linear's recurrent layers, DeepSeek V3's latent attention as the
// last layer of each group, and DeepSeek V3's experts. Its own touch is a gate on each head of the
// latent attention.
#include <cmath>
#include <variant>

#include "models/declarations.h"
#include "models/families.h"

namespace longskim {
namespace {

void refuse_other_variants(const Config& c) {
  if (!c.is_absent_or("architectures", R"(["BailingMoeV3ForCausalLM"])")) {
    c.refuse("architectures",
             "Ling 3.0's BailingMoeV3ForCausalLM (Ling 2.5 and 2.6 share its model_type, but "
             "their recurrent layers are not supported)");
  }
  for (const char* key : {"use_bias", "use_qkv_bias", "use_mla_nope", "use_nGPT", "value_norm",
                          "up_proj_norm", "scale_router_input"}) {
    c.require(key, {"false"});
  }
  for (const char* key : {"linear_silu", "moe_router_enable_expert_bias", "norm_topk_prob"}) {
    c.require(key, {"true"});
  }
  for (const char* key : {"n_group", "topk_group"}) {
    if (!c.has(key)) c.refuse(key, "a number");  // as the vendor's defaults are not DeepSeek's
  }
  const std::string heads = std::to_string(c.size("num_attention_heads"));
  c.require("num_key_value_heads", {heads});
  c.require("num_kv_heads_for_linear_attn", {"0", heads});
  c.require("group_norm_size", {"1"});
  c.require("hidden_act", {R"("silu")"});
  c.require("score_function", {R"("sigmoid")"});
  c.require("router_dtype", {R"("fp32")"});
  c.require("gated_attention_proj_granularity_type", {R"("head_wise")", R"("element_wise")"});
}

struct LingSettings {
  explicit LingSettings(Config config) : c(std::move(config)) {
    latent.output_stem = "dense";
    if (delta.decay_lower_bound >= 0 && (c.has("kda_lower_bound") || c.flag("kda_safe_gate"))) {
      c.refuse("kda_lower_bound", "a number below 0");
    }
  }

  // The layers after the last whole group all have latent attention.
  bool is_recurrent(int64_t layer) const {
    return (layer + 1) % group != 0 && layer < layers / group * group;
  }

  // Ling caps silu(gate), where our activation caps the gate. The two agree if ours is capped at
  // the g with silu(g) = limit, as silu rises from 0 on and is negative before.
  Activation activation(const char* limits_key, int layer) const {
    const std::vector<int64_t> limits = c.integers(limits_key, 0, Config::kMaxSize);
    if (layer >= std::ssize(limits) || limits[layer] == 0) return {};
    const auto limit = static_cast<double>(limits[layer]);
    double gate = limit;
    for (int i = 0; i < 20; ++i) gate = limit * (1 + std::exp(-gate));  // the error falls e-fold
    return {Activation::Kind::kSilu, static_cast<float>(gate), static_cast<float>(limit)};
  }

  Release routed() const {
    if (!c.has("quantization_config")) return Release::kBf16;
    const std::string format = c.section("quantization_config").text("format", "");
    if (format.empty()) return Release::kFp8FloatScales;
    return format == "pack-quantized" ? Release::kPackedInt4 : Release::kPackedFp4;
  }

  Config c;
  int64_t width = c.size("hidden_size");
  int64_t layers = c.integer("num_hidden_layers", 1, Model::kMaxLayers);
  int64_t group = c.size("layer_group_size");
  int64_t dense_layers = c.integer("first_k_dense_replace", 0, Model::kMaxLayers);
  float eps = c.positive("rms_norm_eps");

  LatentSettings latent{c};
  DeltaSettings delta{.width = width,
                      .heads = latent.heads,
                      .head_width = c.size("head_dim"),
                      .taps = c.integer("short_conv_kernel_size", 1, 64),
                      .eps = eps,
                      .decay_lower_bound = static_cast<float>(c.number("kda_lower_bound", 0)),
                      .full_rank_decay = c.flag("no_kda_lora"),
                      .full_rank_gate = c.flag("no_kda_lora"),
                      .rates_shape = {latent.heads}};
};

class Ling final : public Model {
 public:
  Ling(const LingSettings& s, Precision precision) : Model(precision) {
    vocabulary_ = s.c.size("vocab_size");
    context_limit_ = s.c.integer("max_position_embeddings", 1, kMaxContext);
    const TensorScope top(tensors_);
    for (int64_t i = 0; i < s.c.integer("num_nextn_predict_layers", 0, kMaxLayers, 0); ++i) {
      tensors_.skipped.push_back("model.layers." + std::to_string(s.layers + i) + ".");
    }

    const Rotary rotary = s.latent.declare_rotary(top, /*usual_theta=*/600'000);
    embedding_ = top.embedding("model.word_embeddings", vocabulary_, s.width);
    for (int i = 0; i < s.layers; ++i) {
      const TensorScope t = top.layer("model.layers.", i);
      Layer& layer = layers_.emplace_back();
      layer.attention_norm = {t.gains("input_layernorm", s.width), s.eps};
      if (s.is_recurrent(i)) {
        layer.attention = s.delta.declare(t.under("attention."), state_);
      } else {
        layer.attention = latent_attention(s, t.under("attention."), rotary);
      }
      layer.feed_forward_norm = {t.gains("post_attention_layernorm", s.width), s.eps};
      if (i < s.dense_layers) {
        layer.dense = declare_feed_forward(t.under("mlp."), s.width, s.c.size("intermediate_size"));
      } else {
        layer.experts = experts(s, t.under("mlp."), i);
      }
    }
    final_norm_ = {top.gains("model.norm", s.width), s.eps};
    const bool tied = s.c.flag("tie_word_embeddings");
    head_ = tied ? embedding_ : top.matrix("lm_head", vocabulary_, s.width);
  }

  Tensor forward(Step& step, const Tensor& token_ids) const override {
    const Tensor residual = step.lookup(embedding_, token_ids);
    for (int number = 0; const Layer& layer : layers_) {
      step.begin_layer(number++);
      {
        const Step::Scope scope(step);
        const Tensor x = layer.attention_norm(step, residual);
        const auto attend = [&](const auto& attention) { return attention(step, x); };
        step.run(ops::Add{std::visit(attend, layer.attention), residual});
      }
      const Step::Scope scope(step);
      const Tensor x = layer.feed_forward_norm(step, residual);
      step.run(ops::Add{layer.experts ? (*layer.experts)(step, x, token_ids) : layer.dense(step, x),
                        residual});
    }
    return residual;
  }

  Tensor logits(Step& step, const Tensor& residual) const override {
    return step.project(head_, final_norm_(step, residual));
  }

 private:
  struct Layer {
    RmsNorm attention_norm;
    std::variant<DeltaAttention, LatentAttention> attention;
    RmsNorm feed_forward_norm;
    FeedForward dense;
    std::optional<MixtureOfExperts> experts;
  };

  LatentAttention latent_attention(const LingSettings& s, const TensorScope& t,
                                   const Rotary& rotary) {
    const Log rows = state_.log(stored_as(s.latent.row_format()));
    LatentAttention attention = s.latent.declare(t, rows, rotary);
    const std::string gate = s.c.text("gated_attention_proj_granularity_type", "");
    const int64_t gates = gate == "head_wise" ? attention.heads : attention.output.cols;
    if (!gate.empty()) attention.gate = t.matrix("g_proj", gates, s.width);
    return attention;
  }

  static MixtureOfExperts experts(const LingSettings& s, const TensorScope& t, int layer) {
    Router router = declare_grouped_router(s.c, t, "num_experts", "gate.expert_bias");
    router.normalize = router.experts_per_token > 1;
    MixtureOfExperts experts{
        .layer = layer,
        .router = router,
        .routed = declare_experts(t.under("experts.").released_as(s.routed()), router.weight.rows,
                                  s.width, s.c.size("moe_intermediate_size"),
                                  s.activation("expert_swiglu_limit_list", layer))};
    if (const int64_t shared = s.c.integer("num_shared_experts", 0, kMaxExperts); shared > 0) {
      const int64_t hidden = shared * s.c.size("moe_shared_expert_intermediate_size");
      experts.shared = declare_feed_forward(t.under("shared_experts."), s.width, hidden,
                                            s.activation("share_expert_swiglu_limit_list", layer));
    }
    return experts;
  }

  Weight embedding_;
  std::vector<Layer> layers_;
  RmsNorm final_norm_;
  Weight head_;
};

}  // namespace

std::unique_ptr<Model> make_ling(const Config& config, Precision precision, Drafts /*none*/) {
  refuse_other_variants(config);
  return std::make_unique<Ling>(LingSettings(config), precision);
}

}  // namespace longskim
