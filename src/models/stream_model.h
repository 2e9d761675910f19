// What DeepSeek V4 and V4.1 share: their settings, and how a layer and DSpark are declared.
#pragma once

#include <optional>

#include "layers/block_drafter.h"
#include "layers/indexer.h"
#include "models/model.h"

namespace longskim {

struct StreamSettings {
  explicit StreamSettings(const Config& config) : top(config), c(text_config(config)) {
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

  Config top, c;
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
  int64_t hash_layers = c.integer("num_hash_layers", 0, Model::kMaxLayers, 0);
  float swiglu_limit = c.number("swiglu_limit", 0);  // 0 is none

  Release dense = top.has("quantization_config") ? Release::kFp8 : Release::kBf16;
  Release routed =
      names_fp4(top) || (dense == Release::kFp8 && names_fp4(top.section("quantization_config")))
          ? Release::kFp4
          : dense;

 private:
  static bool names_fp4(const Config& config) { return config.text("expert_dtype", "") == "fp4"; }
};

class StreamModel : public Model {
 protected:
  // Declares the embedding and the rotary tables.
  StreamModel(const StreamSettings& s, Precision precision, bool is_v41);

  // Its attention has no `entries` yet.
  StreamLayer declare_layer(const StreamSettings& s, const TensorScope& t, int layer);
  Indexer declare_indexer(const StreamSettings& s, const TensorScope& t, int layer,
                          const Log& keys);
  void declare_head(const StreamSettings& s);
  void declare_block_drafter(const StreamSettings& s, int64_t stages);
  static HyperConnection connection(const StreamSettings& s, const TensorScope& scope, bool writes);

  ResidualStreams start_streams(Step& step, const Tensor& start) const;

  // Room for what the block drafter watches, if there is one.
  Tensor watched(Step& step) const;

  Weight embedding_;
  RmsNorm final_norm_;
  Weight head_;
  std::optional<BlockDrafter> block_drafter_;

 private:
  CompressedAttention attention(const StreamSettings& s, const TensorScope& t, int layer);
  static MixtureOfExperts experts(const StreamSettings& s, const TensorScope& t, int layer);

  const bool is_v41_;
  const int64_t streams_;
  Rotary near_, far_;
};

}  // namespace longskim
