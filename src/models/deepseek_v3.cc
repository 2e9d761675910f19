// DeepSeek V3 and V3.2, GLM 5.2 and Kimi K2: one decoder, with latent attention and then experts in
// each layer.
//
// V3 and K2 attend to every earlier token. V3.2 adds an indexer to each layer. GLM has one in every
// fourth layer only, and the layers after it read their own rows at the positions that it chose.
#include "models/declarations.h"
#include "models/families.h"

namespace longskim {
namespace {

struct V3Settings {
  explicit V3Settings(const Config& top) : c(text_config(top)), is_kimi(top.has("text_config")) {
    c.require("hidden_act", {R"("silu")"});
    c.require("attention_bias", {"false"});
    c.require("moe_layer_freq", {"1"});
    c.require("moe_router_dtype", {R"("float32")"});
    if (!is_kimi) latent.eps = eps;  // Kimi's code ignores the config here
    latent.matrices = large;
    latent.gains = fine;
    const auto kinds = c.texts("mlp_layer_types", layers, {"dense", "sparse"});
    for (int64_t layer = 0; layer < std::ssize(kinds); ++layer) {
      if ((kinds[layer] == "dense") == (layer < dense_layers)) continue;
      c.refuse("mlp_layer_types", "dense for the first first_k_dense_replace layers only");
    }
  }

  // Three ways to say it, of which the first that is present counts.
  std::vector<bool> layers_with_indexers() const {
    std::vector<bool> own(layers);
    if (is_kimi || c.text("model_type") == "deepseek_v3") return own;
    const auto kinds = c.texts("indexer_types", layers, {"full", "shared"});
    const std::string pattern = c.text("index_topk_pattern", "");
    if (!pattern.empty() &&
        (std::ssize(pattern) < layers || pattern.find_first_not_of("FS") != std::string::npos)) {
      c.refuse("index_topk_pattern", "F or S for each layer");
    }
    const int64_t offset = c.integer("index_skip_topk_offset", 0, Model::kMaxLayers, 2);
    const int64_t period = c.integer("index_topk_freq", 1, Model::kMaxLayers, 1);
    for (int64_t i = 0; i < layers; ++i) {
      own[i] = !kinds.empty()     ? kinds[i] == "full"
               : !pattern.empty() ? pattern[i] == 'F'
                                  : std::max<int64_t>(i - offset + 1, 0) % period == 0;
    }
    if (own[0]) return own;
    c.refuse(!kinds.empty()     ? "indexer_types"
             : !pattern.empty() ? "index_topk_pattern"
                                : "index_skip_topk_offset",
             "a value that gives the first layer an indexer");
  }

  Config c;
  bool is_kimi;
  int64_t width = c.size("hidden_size");
  int64_t layers = c.integer("num_hidden_layers", 1, Model::kMaxLayers);
  float eps = c.positive("rms_norm_eps");
  int64_t draft_layers = c.integer("num_nextn_predict_layers", 0, Model::kMaxLayers, 0);

  LatentSettings latent{c};
  std::vector<bool> has_indexer = layers_with_indexers();
  int64_t dense_layers = c.integer("first_k_dense_replace", 0, Model::kMaxLayers);

  bool quantized = c.has("quantization_config");
  bool fp8 = quantized && c.section("quantization_config").text("quant_method", "fp8") == "fp8";
  Release large = fp8 ? Release::kFp8FloatScales : Release::kBf16;
  Release fine = fp8 ? Release::kF32 : Release::kBf16;
  Release routed = quantized && !fp8 ? Release::kPackedInt4 : large;
};

class DeepseekV3 final : public Model {
 public:
  DeepseekV3(const V3Settings& s, Precision precision, Drafts drafts) : Model(precision) {
    vocabulary_ = s.c.size("vocab_size");
    context_limit_ = s.c.integer("max_position_embeddings", 1, kMaxContext);
    const TensorScope top(tensors_, s.is_kimi ? "language_model." : "");
    tensors_.skipped = {"vision_tower.", "mm_projector."};
    for (int64_t i = 0; i < s.draft_layers; ++i) {
      tensors_.skipped.push_back("model.layers." + std::to_string(s.layers + i) + ".");
    }
    if (s.has_indexer[0]) top_k_ = s.c.size("index_topk");

    const Rotary rotary = s.latent.declare_rotary(top, /*usual_theta=*/10'000);
    embedding_ = top.embedding("model.embed_tokens", vocabulary_, s.width);
    for (int i = 0; i < s.layers; ++i) layers_.push_back(layer(s, top, i, rotary));
    final_norm_ = norm(s, top, "model.norm");
    const bool tied = s.c.flag("tie_word_embeddings");
    head_ = tied ? embedding_ : top.matrix("lm_head", vocabulary_, s.width);
    if (drafts == Drafts::kWith && s.draft_layers > 0) declare_draft_layer(s, top, rotary);
  }

  Tensor forward(Step& step, const Tensor& token_ids) const override {
    const Tensor residual = step.lookup(embedding_, token_ids);
    // Each indexer writes over the last one's.
    const Tensor selection = step.tensor(token_ids.rows, top_k_, Element::kI32);
    for (int number = 0; const Layer& layer : layers_) {
      step.begin_layer(number++);
      layer(step, residual, token_ids, selection);
    }
    final_norm_.in_place(step, residual);
    if (draft_) {
      const Step::Scope scope(step);
      const History outputs = step.history(draft_->last_output, residual);
      const Layer& layer = draft_->layer;
      layer.attention.file(step,
                           layer.attention_norm(step, draft_->input(step, token_ids, outputs)));
      step.update(ops::Remember{step.batch(), outputs});
    }
    return residual;
  }

  Tensor logits(Step& step, const Tensor& residual) const override {
    return step.project(head_, residual);
  }

  Tensor draft(Step& step, const Tensor& token_ids, const Tensor& kept) const override {
    step.begin_layer(static_cast<int>(layers_.size()) - 1);
    const Tensor residual = draft_->input(step, token_ids, {draft_->last_output, kept});
    draft_->layer(step, residual, token_ids, {});
    step.run(ops::Copy{draft_->final_norm.in_place(step, residual), kept});
    return step.project(head_, kept.row_range(kept.rows - 1, 1));
  }

 private:
  struct Layer {
    RmsNorm attention_norm;
    LatentAttention attention;
    RmsNorm feed_forward_norm;
    FeedForward dense;
    std::optional<MixtureOfExperts> experts;

    void operator()(Step& step, const Tensor& residual, const Tensor& token_ids,
                    const Tensor& selection) const {
      const Step::Scope scope(step);
      step.run(ops::Add{attention(step, attention_norm(step, residual), selection), residual});
      const Tensor x = feed_forward_norm(step, residual);
      step.run(ops::Add{experts ? (*experts)(step, x, token_ids) : dense(step, x), residual});
    }
  };

  // Multi-token prediction: one more layer, which takes a token with the model's output before it,
  // and guesses the token after.
  struct DraftLayer {
    Weight embedding;
    RmsNorm token_norm, output_norm;
    Weight join;
    Carry last_output;
    Layer layer;
    RmsNorm final_norm;

    Tensor input(Step& step, const Tensor& token_ids, const History& outputs) const {
      const int64_t width = join.rows;
      const Tensor both = step.tensor(token_ids.rows, 2 * width);
      token_norm.into(step, step.lookup(embedding, token_ids), both.columns(0, width));
      output_norm.into(step, step.previous(outputs), both.columns(width, width));
      return step.project(join, both);
    }
  };

  static RmsNorm norm(const V3Settings& s, const TensorScope& t, const char* stem) {
    return {t.released_as(s.fine).gains(stem, s.width), s.eps};
  }

  Layer layer(const V3Settings& s, const TensorScope& top, int number, const Rotary& rotary) {
    const TensorScope t = top.layer("model.layers.", number);
    Layer layer{.attention_norm = norm(s, t, "input_layernorm"),
                .attention = attention(s, t.under("self_attn."), number, rotary),
                .feed_forward_norm = norm(s, t, "post_attention_layernorm")};
    if (number < std::min(s.dense_layers, s.layers)) {
      layer.dense = feed_forward(s, t.under("mlp."), s.c.size("intermediate_size"));
    } else {
      layer.experts = experts(s, t.under("mlp."), number);
    }
    return layer;
  }

  void declare_draft_layer(const V3Settings& s, const TensorScope& top, const Rotary& rotary) {
    tensors_.first_draft_entry = tensors_.entries.size();
    drafting_.kept_width = s.width;
    const TensorScope t = top.layer("model.layers.", s.layers);
    // DeepSeek's releases hold copies of the embedding and the head, which are not read.
    draft_ = {.embedding = embedding_,
              .token_norm = norm(s, t, "enorm"),
              .output_norm = norm(s, t, "hnorm"),
              .join = t.matrix("eh_proj", s.width, 2 * s.width),
              .last_output = state_.carry({RowEncoding::kF32, s.width}, 1),
              .layer = layer(s, top, static_cast<int>(s.layers), rotary),
              .final_norm = norm(s, t, "shared_head.norm")};
  }

  LatentAttention attention(const V3Settings& s, const TensorScope& t, int layer,
                            const Rotary& rotary) {
    const Log rows = state_.log(stored_as(s.latent.row_format()));
    LatentAttention attention = s.latent.declare(t, rows, rotary);
    if (layer < s.layers ? s.has_indexer[layer] : top_k_ > 0)
      attention.sparse = indexer(s, t.under("indexer."), layer, rotary);
    return attention;
  }

  TokenIndexer indexer(const V3Settings& s, const TensorScope& t, int layer, Rotary rotary) {
    const int64_t heads = s.c.integer("index_n_heads", 1, kMaxHeads);
    const int64_t key_width =
        s.c.integer("index_head_dim", s.latent.shared_width, Config::kMaxSize);
    const TensorScope large = t.released_as(s.large);
    const TensorScope fine = t.released_as(s.fine);
    // V3.2 pairs the indexer's values differently from attention's. With the wrong pairs a model
    // stays fluent, and is only worse beyond top-k tokens.
    if (!s.c.flag("indexer_rope_interleave")) rotary.pairing = ops::Pairing::kSplit;
    rotary.leading = true;
    return {.indexer = {.layer = layer,
                        .query = large.matrix("wq_b", heads * key_width, s.c.size("q_lora_rank")),
                        .head_weights = t.matrix("weights_proj", heads, s.width),
                        .keys = state_.log(stored_as({RowEncoding::kInt8, key_width})),
                        .top_k = top_k_},
            .key = large.matrix("wk", key_width, s.width),
            .norm_weight = fine.gains("k_norm", key_width),
            .norm_bias = fine.values("k_norm.bias", {key_width}, {0, 0.2F}),
            .eps = 1e-6F,
            .rotary = rotary};
  }

  static FeedForward feed_forward(const V3Settings& s, const TensorScope& t, int64_t hidden) {
    return declare_feed_forward(t.released_as(s.large), s.width, hidden);
  }

  static MixtureOfExperts experts(const V3Settings& s, const TensorScope& t, int layer) {
    const int64_t hidden = s.c.size("moe_intermediate_size");
    const Router router =
        declare_grouped_router(s.c, t, "n_routed_experts", "gate.e_score_correction_bias");
    const TensorScope routed = t.under("experts.").released_as(s.routed);
    MixtureOfExperts experts{
        .layer = layer,
        .router = router,
        .routed = declare_experts(routed, router.weight.rows, s.width, hidden)};
    if (const int64_t shared = s.c.integer("n_shared_experts", 0, kMaxExperts, 0); shared > 0) {
      experts.shared = feed_forward(s, t.under("shared_experts."), shared * hidden);
    }
    return experts;
  }

  int64_t top_k_ = 0;  // with no indexers
  Weight embedding_;
  std::vector<Layer> layers_;
  RmsNorm final_norm_;
  Weight head_;
  std::optional<DraftLayer> draft_;
};

}  // namespace

std::unique_ptr<Model> make_deepseek_v3(const Config& config, Precision precision, Drafts drafts) {
  return std::make_unique<DeepseekV3>(V3Settings(config), precision, drafts);
}

}  // namespace longskim
