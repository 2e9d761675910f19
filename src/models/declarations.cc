#include "models/declarations.h"

#include <cmath>

#include "models/frequencies.h"

namespace longskim {
namespace {

// YaRN lengthens whole queries and keys, not just their rotated parts.
float rotated_scale(const Config& rope, int64_t key_width) {
  double gain = 1;
  if (scaling_type(rope) == "yarn") {
    rope.require("attention_factor", {"1"});
    const double strength = rope.positive("mscale_all_dim");
    if (rope.number("mscale") != strength) rope.refuse("mscale", "the same as mscale_all_dim");
    gain += 0.1 * strength * std::log(std::max(rope.positive("factor"), 1.0));
  }
  return gain * gain / std::sqrt(key_width);
}

}  // namespace

Rotary LatentSettings::declare_rotary(const TensorScope& top, double usual_theta) const {
  c.require("rope_interleave", {"true"});
  if (c.size("qk_rope_head_dim") % 2 != 0) c.refuse("qk_rope_head_dim", "an even number");
  const Config rope = rope_settings(c);
  const double theta = rope.positive("rope_theta", c.positive("rope_theta", usual_theta));
  return {top.computed(scaled_frequencies(
      theta, shared_width, rope.patched(R"({"mscale": null, "mscale_all_dim": null})")))};
}

LatentAttention LatentSettings::declare(const TensorScope& t, const Log& rows,
                                        const std::optional<Rotary>& rotary) const {
  const TensorScope large = t.released_as(matrices);
  const TensorScope fine = t.released_as(gains);
  const int64_t width = c.size("hidden_size");
  const int64_t query_rank = c.size("q_lora_rank", 0);
  const int64_t key_width = own_width + shared_width;
  const bool low_rank = query_rank > 0;
  return {.heads = heads,
          .own_width = own_width,
          .scale = rotary ? rotated_scale(rope_settings(c), key_width)
                          : 1 / std::sqrt(static_cast<float>(key_width)),
          .rotary = rotary,
          .query_down = low_rank ? large.matrix("q_a_proj", query_rank, width) : Weight{},
          .query_norm = {low_rank ? fine.gains("q_a_layernorm", query_rank) : Weight{}, eps},
          .query = low_rank ? large.matrix("q_b_proj", heads * key_width, query_rank)
                            : large.matrix("q_proj", heads * key_width, width),
          .latent = large.matrix("kv_a_proj_with_mqa", latent_width + shared_width, width),
          .latent_norm = {fine.gains("kv_a_layernorm", latent_width), eps},
          .expand = large.matrix("kv_b_proj", heads * (own_width + value_width), latent_width),
          .output = large.matrix(output_stem, width, heads * value_width),
          .rows = rows};
}

DeltaAttention DeltaSettings::declare(const TensorScope& t, StateLayout& state) const {
  const int64_t channels = heads * head_width;
  const TensorScope fine = t.released_as(taps_and_gains);
  const TensorScope f32 = t.released_as(Release::kF32);
  const auto convolved = [&](const std::string& name) {
    return ConvolvedProjection{.weight = t.matrix(name + "_proj", channels, width),
                               .taps = fine.taps(name + "_conv1d", channels, taps),
                               .tail = state.carry({RowEncoding::kF32, channels}, taps - 1)};
  };
  const auto factored = [&](const std::string& name, bool full_rank) -> FactoredProjection {
    if (full_rank) return {.up = t.matrix(name + "_proj", channels, width)};
    return {.down = t.matrix(name + "_a_proj", head_width, width),
            .up = t.matrix(name + "_b_proj", channels, head_width)};
  };
  return {.query = convolved("q"),
          .key = convolved("k"),
          .value = convolved("v"),
          .decay = factored("f", full_rank_decay),
          .decay_bias = f32.values("dt_bias", {channels}, {-4, 1.5F}),
          .decay_log_rate = f32.padded_values("A_log", rates_shape, heads, {0, 0.3F}),
          .decay_lower_bound = decay_lower_bound,
          .strength = t.matrix("b_proj", heads, width),
          .gate = factored("g", full_rank_gate),
          .output_norm = {fine.gains("o_norm", head_width), eps},
          .output = t.matrix("o_proj", width, channels),
          .state = state.carry({RowEncoding::kF32, head_width}, channels)};
}

FeedForward declare_feed_forward(const TensorScope& t, int64_t width, int64_t hidden,
                                 const Activation& activation) {
  return {.gate = t.matrix("gate_proj", hidden, width),
          .up = t.matrix("up_proj", hidden, width),
          .down = t.matrix("down_proj", width, hidden),
          .activation = activation};
}

ExpertWeights declare_experts(const TensorScope& t, int64_t count, int64_t width, int64_t hidden,
                              const Activation& activation) {
  return {.gate = t.experts(count, "gate_proj", hidden, width),
          .up = t.experts(count, "up_proj", hidden, width),
          .down = t.experts(count, "down_proj", width, hidden),
          .activation = activation};
}

Router declare_grouped_router(const Config& c, const TensorScope& t, const char* count_key,
                              const char* bias_name) {
  c.require("scoring_func", {R"("sigmoid")"});
  c.require("topk_method", {R"("noaux_tc")"});
  const int64_t count = c.integer(count_key, 1, Model::kMaxExperts);
  const int64_t groups = c.integer("n_group", 1, ops::ChooseExperts::kMaxGroups, 1);
  const int64_t open_groups = c.integer("topk_group", 1, groups, 1);
  if (count % groups != 0 || (groups > 1 && count / groups < 2)) {
    c.refuse("n_group",
             "a divisor of " + std::string(count_key) + " that leaves two or more in a group");
  }
  return {.weight = t.matrix("gate", count, c.size("hidden_size")),
          .bias = t.released_as(Release::kF32).values(bias_name, {count}, {0, 0.05F}),
          .scoring = ops::Scoring::kSigmoid,
          .experts_per_token = c.integer("num_experts_per_tok", 1, count / groups * open_groups),
          .scale = static_cast<float>(c.positive("routed_scaling_factor")),
          .normalize = c.flag("norm_topk_prob", true),
          .groups = groups,
          .open_groups = open_groups};
}

}  // namespace longskim
