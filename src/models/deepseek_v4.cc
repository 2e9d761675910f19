// DeepSeek V4. The residual is several streams wide. Every layer attends to a short window, and
// most also to a compressed history: all of it at 128 tokens a row, or an indexer's choice of it at
// 4 tokens a row. Every layer has experts, which the first few choose by token id.
#include <bit>

#include "layers/compressed_attention.h"
#include "layers/feed_forward.h"
#include "layers/residual_streams.h"
#include "models/families.h"
#include "models/frequencies.h"

namespace longskim {
namespace {

// Layers of this ratio have an indexer, and their groups overlap.
constexpr int64_t kSparseRatio = 4;

struct Settings {
  explicit Settings(const Config& config) : c(config) {
    c.require("hidden_act", {R"("silu")"});
    c.require("attention_bias", {"false"});
    c.require("num_key_value_heads", {"1"});
    c.require("scoring_func", {R"("sqrtsoftplus")", R"("sigmoid")"});
    c.require("topk_method", {R"("noaux_tc")"});
    c.require("norm_topk_prob", {"true"});
    c.require("n_group", {"1"});
    if (c.has("rope_scaling")) c.section("rope_scaling").require("attention_factor", {"1"});
    if (std::ssize(ratios) < layers) c.refuse("compress_ratios", "a ratio for each layer");
    ratios.resize(layers);  // the rest belong to draft layers
    if (heads * head_width % groups != 0) c.refuse("o_groups", "a divisor of heads × head_dim");
    if (rotary_width % 2 != 0) c.refuse("qk_rope_head_dim", "an even number");
  }

  Config c;
  int64_t vocabulary = c.size("vocab_size");
  int64_t width = c.size("hidden_size");
  int64_t layers = c.integer("num_hidden_layers", 1, Model::kMaxLayers);
  float eps = c.positive("rms_norm_eps");
  int64_t streams = c.integer("hc_mult", 1, 64);

  int64_t heads = c.integer("num_attention_heads", 1, Model::kMaxHeads);
  int64_t head_width = c.size("head_dim");
  int64_t query_rank = c.size("q_lora_rank");
  int64_t groups = c.size("o_groups");
  int64_t output_rank = c.size("o_lora_rank");
  int64_t window = c.size("sliding_window");
  std::vector<int64_t> ratios = c.integers("compress_ratios", 0, StateLayout::kMaxPageTokens);
  int64_t index_heads = c.integer("index_n_heads", 1, Model::kMaxHeads);
  int64_t index_width = c.size("index_head_dim");
  int64_t rotary_width = c.integer("qk_rope_head_dim", 2, std::min(head_width, index_width));

  int64_t experts = c.integer("n_routed_experts", 1, Model::kMaxExperts);
  int64_t experts_per_token = c.integer("num_experts_per_tok", 1, experts);
  int64_t expert_width = c.size("moe_intermediate_size");
  int64_t shared_experts = c.integer("n_shared_experts", 0, Model::kMaxExperts);
  int64_t hash_layers = c.integer("num_hash_layers", 0, Model::kMaxLayers);
  float swiglu_limit = c.number("swiglu_limit", 0);  // 0 is none

  Release dense = c.has("quantization_config") ? Release::kFp8 : Release::kBf16;
  Release routed = c.text("expert_dtype", "") == "fp4" ? Release::kFp4 : dense;
};

class DeepseekV4 final : public Model {
 public:
  DeepseekV4(const Settings& s, Precision precision) : Model(precision), streams_(s.streams) {
    vocabulary_ = s.vocabulary;
    context_limit_ = s.c.integer("max_position_embeddings", 1, kMaxContext);
    for (const int64_t ratio : s.ratios) {
      if (ratio == 0 || state_.allow_stride(ratio)) continue;
      s.c.refuse("compress_ratios", "ratios with a small common multiple, such as 4 and 128");
    }
    const TensorScope top(tensors_);
    tensors_.skipped = {"mtp."};

    // A layer with a compressed history uses the slower table for everything that it rotates.
    const double slow_theta = s.c.positive("compress_rope_theta");
    const Rotary near{top.computed(plain_frequencies(s.c.positive("rope_theta"), s.rotary_width))};
    const Rotary far{top.computed(
        s.c.has("rope_scaling")
            ? scaled_frequencies(slow_theta, s.rotary_width, s.c.section("rope_scaling"))
            : plain_frequencies(slow_theta, s.rotary_width))};

    embedding_ = top.embedding("embed", vocabulary_, s.width);
    for (int i = 0; i < s.layers; ++i) {
      const TensorScope t = top.layer("layers.", i);
      layers_.push_back({.around_attention = connection(s, t.under("hc_attn_"), true),
                         .attention_norm = {t.gains("attn_norm", s.width), s.eps},
                         .attention = attention(s, t.under("attn."), i, s.ratios[i] ? far : near),
                         .around_experts = connection(s, t.under("hc_ffn_"), true),
                         .experts_norm = {t.gains("ffn_norm", s.width), s.eps},
                         .experts = experts(s, t.under("ffn."), i)});
    }
    final_connection_ = connection(s, top.under("hc_head_"), false);
    final_norm_ = {top.gains("norm", s.width), s.eps};
    head_ = s.c.flag("tie_word_embeddings") ? embedding_ : top.matrix("head", vocabulary_, s.width);
  }

  Tensor forward(Step& step, const Tensor& token_ids) const override {
    ResidualStreams residual(step, step.lookup(embedding_, token_ids), streams_);
    for (int number = 0; const Layer& layer : layers_) {
      step.begin_layer(number++);
      residual.apply(step, layer.around_attention, [&](const Tensor& x) {
        return layer.attention(step, layer.attention_norm.in_place(step, x));
      });
      residual.apply(step, layer.around_experts, [&](const Tensor& x) {
        return layer.experts(step, layer.experts_norm.in_place(step, x), token_ids);
      });
    }
    return residual.streams();
  }

  Tensor logits(Step& step, const Tensor& residual) const override {
    return step.project(head_, final_norm_.in_place(step, final_connection_.read(step, residual)));
  }

 private:
  struct Layer {
    HyperConnection around_attention;
    RmsNorm attention_norm;
    CompressedAttention attention;
    HyperConnection around_experts;
    RmsNorm experts_norm;
    MixtureOfExperts experts;
  };

  static HyperConnection connection(const Settings& s, const TensorScope& scope, bool writes) {
    const TensorScope t = scope.released_as(Release::kF32);
    const int64_t gates = writes ? s.streams * (s.streams + 2) : s.streams;
    return {.projection = t.bare_matrix("fn", gates, s.streams * s.width),
            .base = t.values("base", {gates}, {0, 0.5F}),
            .scale = t.values("scale", {writes ? 3 : 1}, {1, 0.2F}),
            .streams = s.streams,
            .sinkhorn_rounds = s.c.integer("hc_sinkhorn_iters", 1, 1000),
            .norm_eps = s.eps,
            .gate_eps = static_cast<float>(s.c.number("hc_eps"))};
  }

  CompressedAttention attention(const Settings& s, const TensorScope& t, int layer,
                                const Rotary& rotary) {
    const TensorScope dense = t.released_as(s.dense);
    const int64_t all_heads = s.heads * s.head_width;
    CompressedAttention attention{
        .heads = s.heads,
        .rotary = rotary,
        .query_down = dense.matrix("wq_a", s.query_rank, s.width),
        .query_norm = {t.gains("q_norm", s.query_rank), s.eps},
        .query = dense.matrix("wq_b", all_heads, s.query_rank),
        .row = dense.matrix("wkv", s.head_width, s.width),
        .row_norm = {t.gains("kv_norm", s.head_width), s.eps},
        .sinks = t.released_as(Release::kF32).values("attn_sink", {s.heads}, {2, 1}),
        .output_groups = s.groups,
        .output_down = dense.matrix("wo_a", s.groups * s.output_rank, all_heads / s.groups),
        .output = dense.matrix("wo_b", s.width, s.groups * s.output_rank),
        .window = state_.carry(stored_as({RowEncoding::kBf16, s.head_width}), s.window)};

    const int64_t ratio = s.ratios[layer];
    if (ratio == 0) return attention;
    attention.compressor = compressor(s, t, ratio, s.head_width);
    attention.entries =
        state_.log(stored_as({RowEncoding::kFp8, s.head_width, s.rotary_width}), 1, ratio);
    if (ratio == kSparseRatio) attention.sparse = indexer(s, t.under("indexer."), layer);
    return attention;
  }

  Compressor compressor(const Settings& s, const TensorScope& scope, int64_t ratio, int64_t width) {
    const TensorScope t = scope.under("compressor.");
    const int64_t overlap = ratio == kSparseRatio ? 2 : 1;
    return {
        .ratio = ratio,
        .value = t.matrix("wkv", overlap * width, s.width),
        .gate = t.matrix("wgate", overlap * width, s.width),
        .position_bias = t.released_as(Release::kF32).values("ape", {ratio, overlap * width}, {}),
        .norm = {t.gains("norm", width), s.eps},
        .unfinished = state_.carry({RowEncoding::kF32, 2 * overlap * width}, overlap * ratio)};
  }

  CompressedIndexer indexer(const Settings& s, const TensorScope& t, int layer) {
    // FP4 keys need a width that a Hadamard matrix and whole blocks both fit.
    const bool fp4 = s.index_width >= kFp4Block && std::has_single_bit<uint64_t>(s.index_width);
    const RowFormat key = stored_as({fp4 ? RowEncoding::kFp4 : RowEncoding::kInt8, s.index_width});
    const TensorScope dense = t.released_as(s.dense);
    return {.indexer = {.layer = layer,
                        .query = dense.matrix("wq_b", s.index_heads * s.index_width, s.query_rank),
                        .head_weights = t.matrix("weights_proj", s.index_heads, s.width),
                        .keys = state_.log(key, 1, kSparseRatio),
                        .top_k = s.c.size("index_topk")},
            .compressor = compressor(s, t, kSparseRatio, s.index_width)};
  }

  static MixtureOfExperts experts(const Settings& s, const TensorScope& t, int layer) {
    Activation swiglu;
    if (s.swiglu_limit > 0) swiglu.gate_limit = swiglu.value_limit = s.swiglu_limit;
    const bool sigmoid = s.c.text("scoring_func", "") == "sigmoid";
    const TensorScope routed = t.under("experts.").released_as(s.routed);
    MixtureOfExperts experts{
        .layer = layer,
        .router = {.weight = t.matrix("gate", s.experts, s.width),
                   .scoring = sigmoid ? ops::Scoring::kSigmoid : ops::Scoring::kSqrtSoftplus,
                   .experts_per_token = s.experts_per_token,
                   .scale = static_cast<float>(s.c.positive("routed_scaling_factor")),
                   .normalize = true},
        .routed = {.gate = routed.experts(s.experts, "w1", s.expert_width, s.width),
                   .up = routed.experts(s.experts, "w3", s.expert_width, s.width),
                   .down = routed.experts(s.experts, "w2", s.width, s.expert_width),
                   .activation = swiglu}};
    if (layer < s.hash_layers) {
      experts.router.experts_of_token =
          t.ids("gate.tid2eid", s.vocabulary, s.experts_per_token, s.experts);
    } else {
      experts.router.bias =
          t.released_as(Release::kF32).values("gate.bias", {s.experts}, {0, 0.05F});
    }
    if (const int64_t hidden = s.shared_experts * s.expert_width; hidden > 0) {
      const TensorScope shared = t.under("shared_experts.").released_as(s.dense);
      experts.shared = {.gate = shared.matrix("w1", hidden, s.width),
                        .up = shared.matrix("w3", hidden, s.width),
                        .down = shared.matrix("w2", s.width, hidden),
                        .activation = swiglu};
    }
    return experts;
  }

  int64_t streams_;
  Weight embedding_;
  std::vector<Layer> layers_;
  HyperConnection final_connection_;
  RmsNorm final_norm_;
  Weight head_;
};

}  // namespace

std::unique_ptr<Model> make_deepseek_v4(const Config& config, Precision precision) {
  return std::make_unique<DeepseekV4>(Settings(config), precision);
}

}  // namespace longskim
