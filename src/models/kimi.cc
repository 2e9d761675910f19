// Kimi Linear, K3 and K3.1: one decoder, in which most layers are recurrent and the rest have
// latent attention. Nothing is rotated: the recurrent layers carry all sense of position.
//
// K3 adds Attention Residuals, output gates, a bounded decay, experts in a latent space and a
// capped activation. K3.1 is K3 plus an indexer. A config switches each on by naming it.
#include <algorithm>
#include <variant>

#include "base/arithmetic.h"
#include "layers/residual_blocks.h"
#include "models/declarations.h"
#include "models/families.h"

namespace longskim {
namespace {

// A config numbers layers from 1, and tensor names from 0.
bool lists_layer(const Config& section, const char* key, int layer) {
  return std::ranges::count(section.integers(key, 1, Model::kMaxLayers), layer + 1) > 0;
}

struct KimiSettings {
  explicit KimiSettings(const Config& top) : c(text_config(top)), wrapped(top.has("text_config")) {
    c.require("hidden_act", {R"("silu")", R"("situ")"});
    c.require("moe_router_activation_func", {R"("sigmoid")"});
    for (const char* key : {"num_expert_group", "topk_group", "moe_layer_freq"})
      c.require(key, {"1"});
    c.require("tie_word_embeddings", {"false"});
    if (!c.flag("mla_use_nope")) c.refuse("mla_use_nope", "true");
    if (c.text("hidden_act") == "situ") {
      activation = {Activation::Kind::kSitu, static_cast<float>(c.positive("activation_situ_beta")),
                    static_cast<float>(c.positive("activation_situ_linear_beta"))};
    }
    for (int layer = 0; layer < layers; ++layer) {
      if (is_recurrent(layer) != lists_layer(linear, "full_attn_layers", layer)) continue;
      linear.refuse("full_attn_layers", "just the layers that kda_layers leaves out, from 1");
    }
    if (decay_lower_bound >= 0 && linear.has("gate_lower_bound")) {
      linear.refuse("gate_lower_bound", "a number below 0");
    }
    if (!c.has("dsa_config") && top.text("model_type") != "kimi_k31") return;
    sparse = c.section("dsa_config");
    sparse->require("index_rope_dim", {"0"});
    sparse->require("index_k_norm_type", {R"("layernorm")"});
    sparse->require("index_topk_freq", {"1"});
    sparse->require("index_skip_topk_offset", {"1"});
    latent.eps = eps;  // the vendor's code ignores the config before K3.1
  }

  bool is_recurrent(int layer) const { return lists_layer(linear, "kda_layers", layer); }

  Config c;
  bool wrapped;  // K3's release, in which the text model is one part
  int64_t width = c.size("hidden_size");
  int64_t layers = c.integer("num_hidden_layers", 1, Model::kMaxLayers);
  float eps = c.positive("rms_norm_eps");
  int64_t block_size = c.size("attn_res_block_size", 0);
  Activation activation;

  Config linear = c.section("linear_attn_config");
  float decay_lower_bound = linear.number("gate_lower_bound", 0);

  LatentSettings latent{c};
  std::optional<Config> sparse;

  int64_t dense_layers = c.integer("first_k_dense_replace", 0, Model::kMaxLayers, 0);
  Release fine = wrapped ? Release::kF32 : Release::kBf16;
  Release routed = c.has("quantization_config") ? Release::kPackedFp4 : Release::kBf16;
};

class Kimi final : public Model {
 public:
  Kimi(const KimiSettings& s, Precision precision) : Model(precision), block_size_(s.block_size) {
    vocabulary_ = s.c.size("vocab_size");
    const char* limit =
        s.c.has("model_max_length") ? "model_max_length" : "max_position_embeddings";
    context_limit_ = s.c.integer(limit, 1, kMaxContext);
    const TensorScope top(tensors_, s.wrapped ? "language_model." : "");
    tensors_.skipped = {"vision_tower.", "mm_projector."};

    embedding_ = top.embedding("model.embed_tokens", vocabulary_, s.width);
    for (int i = 0; i < s.layers; ++i) {
      const TensorScope t = top.layer("model.layers.", i);
      Layer& layer = layers_.emplace_back();
      layer.before_attention = mixer(s, t.under("self_attention_res_"));
      layer.attention_norm = {t.gains("input_layernorm", s.width), s.eps};
      if (s.is_recurrent(i)) {
        layer.attention = delta_attention(s, t.under("self_attn."));
      } else {
        layer.attention = latent_attention(s, t.under("self_attn."), i);
      }
      layer.before_feed_forward = mixer(s, t.under("mlp_res_"));
      layer.feed_forward_norm = {t.gains("post_attention_layernorm", s.width), s.eps};
      if (i < s.dense_layers) {
        layer.dense = declare_feed_forward(t.under("mlp."), s.width, s.c.size("intermediate_size"),
                                           s.activation);
      } else {
        layer.experts = experts(s, t.under("block_sparse_moe."), i);
      }
    }
    final_mixer_ = mixer(s, top.under("model.output_attn_res_"));
    final_norm_ = {top.gains("model.norm", s.width), s.eps};
    head_ = top.matrix("lm_head", vocabulary_, s.width);
  }

  Tensor forward(Step& step, const Tensor& token_ids) const override {
    const int64_t blocks = 1 + (block_size_ ? ceil_div(std::ssize(layers_), block_size_) : 0);
    ResidualBlocks residual(step, step.lookup(embedding_, token_ids), blocks);
    for (int i = 0; i < std::ssize(layers_); ++i) {
      const Layer& layer = layers_[i];
      step.begin_layer(i);
      {
        const Step::Scope scope(step);
        const Tensor x =
            layer.attention_norm(step, layer.before_attention(step, residual.blocks()));
        if (block_size_ && i % block_size_ == 0) residual.start_block(step);
        residual.add(step,
                     std::visit([&](auto& attend) { return attend(step, x); }, layer.attention));
      }
      const Step::Scope scope(step);
      const Tensor x =
          layer.feed_forward_norm(step, layer.before_feed_forward(step, residual.blocks()));
      residual.add(step,
                   layer.experts ? (*layer.experts)(step, x, token_ids) : layer.dense(step, x));
    }
    return residual.blocks();
  }

  Tensor logits(Step& step, const Tensor& residual) const override {
    return step.project(head_, final_norm_(step, final_mixer_(step, residual)));
  }

 private:
  struct Layer {
    BlockMixer before_attention;
    RmsNorm attention_norm;
    std::variant<DeltaAttention, LatentAttention> attention;
    BlockMixer before_feed_forward;
    RmsNorm feed_forward_norm;
    FeedForward dense;
    std::optional<MixtureOfExperts> experts;
  };

  static BlockMixer mixer(const KimiSettings& s, const TensorScope& t) {
    if (s.block_size == 0) return {};
    return {.norm = {t.gains("norm", s.width), s.eps}, .score = t.matrix("proj", 1, s.width)};
  }

  DeltaAttention delta_attention(const KimiSettings& s, const TensorScope& t) {
    const int64_t heads = s.linear.integer("num_heads", 1, kMaxHeads);
    const int64_t head_width = s.linear.size("head_dim");
    const DeltaSettings delta{
        .width = s.width,
        .heads = heads,
        .head_width = head_width,
        .taps = s.linear.integer("short_conv_kernel_size", 1, 64),
        .eps = s.eps,
        .decay_lower_bound = s.decay_lower_bound,
        .full_rank_decay = false,
        .full_rank_gate = s.linear.flag("use_full_rank_gate"),
        // One rate a head, although K3 pads the tensor to the width of a head.
        .rates_shape = s.wrapped ? std::vector{std::max(heads, head_width)}
                                 : std::vector<int64_t>{1, 1, heads, 1},
        .taps_and_gains = s.fine};
    return delta.declare(t, state_);
  }

  LatentAttention latent_attention(const KimiSettings& s, const TensorScope& t, int layer) {
    LatentAttention attention = s.latent.declare(t, state_.log(stored_as(s.latent.row_format())));
    if (s.c.flag("mla_use_output_gate")) {
      attention.gate = t.matrix("g_proj", attention.output.cols, s.width);
    }
    if (s.sparse && lists_layer(*s.sparse, "dsa_layers", layer)) {
      attention.sparse = indexer(s, t.under("indexer."), layer);
    }
    return attention;
  }

  TokenIndexer indexer(const KimiSettings& s, const TensorScope& t, int layer) {
    const int64_t heads = s.sparse->integer("index_num_heads", 1, kMaxHeads);
    const int64_t key_width = s.sparse->size("index_head_dim");
    return {.indexer = {.layer = layer,
                        .query = t.matrix("wq_b", heads * key_width, s.c.size("q_lora_rank")),
                        .head_weights = t.matrix("weights_proj", heads, s.width),
                        .keys = state_.log(stored_as({RowEncoding::kInt8, key_width})),
                        .top_k = s.sparse->size("index_topk")},
            .key = t.matrix("wk", key_width, s.width),
            .norm_weight = t.gains("k_norm", key_width),
            .norm_bias = t.values("k_norm.bias", {key_width}, {0, 0.2F}),
            .eps = s.eps};
  }

  static MixtureOfExperts experts(const KimiSettings& s, const TensorScope& t, int layer) {
    const int64_t count = s.c.integer("num_experts", 1, kMaxExperts);
    const int64_t chosen = s.c.integer("num_experts_per_token", 1, count);
    const int64_t hidden = s.c.size("moe_intermediate_size");
    const int64_t latent = s.c.size("routed_expert_hidden_size", s.width);
    const TensorScope routed = t.under("experts.").released_as(s.routed);
    MixtureOfExperts experts{
        .layer = layer,
        .router = {.weight = t.matrix("gate", count, s.width),
                   .bias = t.released_as(s.fine).values("gate.e_score_correction_bias", {count},
                                                        {0, 0.05F}),
                   .scoring = ops::Scoring::kSigmoid,
                   .experts_per_token = chosen,
                   .scale = static_cast<float>(s.c.positive("routed_scaling_factor", 1)),
                   .normalize = s.c.flag("moe_renormalize", true) && chosen > 1},
        .routed = {.gate = routed.experts(count, "w1", hidden, latent),
                   .up = routed.experts(count, "w3", hidden, latent),
                   .down = routed.experts(count, "w2", latent, hidden),
                   .activation = s.activation}};
    if (const int64_t shared = s.c.integer("num_shared_experts", 0, kMaxExperts, 0); shared > 0) {
      experts.shared =
          declare_feed_forward(t.under("shared_experts."), s.width, shared * hidden, s.activation);
    }
    if (!s.c.has("routed_expert_hidden_size")) return experts;
    experts.to_latent = t.matrix("routed_expert_down_proj", latent, s.width);
    experts.from_latent = t.matrix("routed_expert_up_proj", s.width, latent);
    if (s.c.flag("latent_moe_use_norm")) {
      experts.latent_norm = {t.gains("routed_expert_norm", latent), s.eps};
    }
    return experts;
  }

  int64_t block_size_;  // layers to a block of Attention Residuals, or 0 for a plain residual
  Weight embedding_;
  std::vector<Layer> layers_;
  BlockMixer final_mixer_;
  RmsNorm final_norm_;
  Weight head_;
};

}  // namespace

std::unique_ptr<Model> make_kimi(const Config& config, Precision precision, Drafts /*none*/) {
  return std::make_unique<Kimi>(KimiSettings(config), precision);
}

}  // namespace longskim
