// Layers that several families release under the same tensor names. Each is declared here once, and
// a family states where it differs.
#pragma once

#include "layers/delta_attention.h"
#include "layers/feed_forward.h"
#include "layers/latent_attention.h"
#include "models/model.h"

namespace longskim {

// DeepSeek V3's attention, whose config keys the later families kept.
struct LatentSettings {
  explicit LatentSettings(Config config) : c(std::move(config)) {}

  // Of the part of a key that all heads share. One serves every layer.
  Rotary declare_rotary(const TensorScope& top, double usual_theta) const;

  // `rows` is a log in row_format(). The gate and the indexer are left to the caller.
  LatentAttention declare(const TensorScope& t, const Log& rows,
                          const std::optional<Rotary>& rotary = {}) const;

  RowFormat row_format() const { return {RowEncoding::kBf16, latent_width + shared_width}; }

  Config c;
  int64_t heads = c.integer("num_attention_heads", 1, Model::kMaxHeads);
  int64_t latent_width = c.size("kv_lora_rank");
  int64_t own_width = c.size("qk_nope_head_dim");
  int64_t shared_width = c.integer("qk_rope_head_dim", 0, Config::kMaxSize);
  int64_t value_width = c.size("v_head_dim");

  float eps = 1e-6F;  // of the latents' norms, where most vendors' code ignores the config
  Release matrices = Release::kBf16;
  Release gains = Release::kBf16;
  const char* output_stem = "o_proj";
};

// Kimi Delta Attention, whose config keys differ from family to family.
struct DeltaSettings {
  DeltaAttention declare(const TensorScope& t, StateLayout& state) const;

  int64_t width, heads, head_width, taps;
  float eps;
  float decay_lower_bound;  // see ops::Decay
  bool full_rank_decay, full_rank_gate;
  std::vector<int64_t> rates_shape;  // as released; the first `heads` values are used
  Release taps_and_gains = Release::kBf16;
};

FeedForward declare_feed_forward(const TensorScope& t, int64_t width, int64_t hidden,
                                 const Activation& activation = {});

// A bank of those, under "<prefix><expert>.".
ExpertWeights declare_experts(const TensorScope& t, int64_t count, int64_t width, int64_t hidden,
                              const Activation& activation = {});

// DeepSeek V3's router: sigmoid scores, which a bias ranks, among the best groups of experts.
Router declare_grouped_router(const Config& c, const TensorScope& t, const char* count_key,
                              const char* bias_name);

}  // namespace longskim
