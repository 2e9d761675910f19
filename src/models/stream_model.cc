#include "models/stream_model.h"

#include "models/frequencies.h"

namespace longskim {

StreamModel::StreamModel(const StreamSettings& s, Precision precision, bool is_v41)
    : Model(precision), is_v41_(is_v41), streams_(s.streams) {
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
  near_ = {top.computed(plain_frequencies(s.c.positive("rope_theta"), s.rotary_width))};
  far_ = {top.computed(s.c.has("rope_scaling") ? scaled_frequencies(slow_theta, s.rotary_width,
                                                                    s.c.section("rope_scaling"))
                                               : plain_frequencies(slow_theta, s.rotary_width))};

  embedding_ = top.embedding("embed", vocabulary_, s.width);
}

HyperConnection StreamModel::connection(const StreamSettings& s, const TensorScope& scope,
                                        bool writes) {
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

CompressedAttention StreamModel::attention(const StreamSettings& s, const TensorScope& t,
                                           int layer) {
  const TensorScope dense = t.released_as(s.dense);
  const int64_t all_heads = s.heads * s.head_width;
  return {.heads = s.heads,
          .rotary = layer < s.layers && s.ratios[layer] > 0 ? far_ : near_,
          .query_down = dense.matrix("wq_a", s.query_rank, s.width),
          .query_norm = {t.gains("q_norm", s.query_rank), s.eps},
          .query = dense.matrix("wq_b", all_heads, s.query_rank),
          .normalizes_heads = !is_v41_,
          .row = dense.matrix("wkv", s.head_width, s.width),
          .row_norm = {t.gains("kv_norm", s.head_width), s.eps},
          .sinks = t.released_as(Release::kF32).values("attn_sink", {s.heads}, {2, 1}),
          .output_groups = s.groups,
          .output_down = dense.matrix("wo_a", s.groups * s.output_rank, all_heads / s.groups),
          .output = dense.matrix("wo_b", s.width, s.groups * s.output_rank),
          .window = state_.carry(stored_as({RowEncoding::kBf16, s.head_width}), s.window)};
}

MixtureOfExperts StreamModel::experts(const StreamSettings& s, const TensorScope& t, int layer) {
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
  if (layer < std::min(s.hash_layers, s.layers)) {
    experts.router.experts_of_token =
        t.ids("gate.tid2eid", s.vocabulary, s.experts_per_token, s.experts);
  } else {
    experts.router.bias = t.released_as(Release::kF32).values("gate.bias", {s.experts}, {0, 0.05F});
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

StreamLayer StreamModel::declare_layer(const StreamSettings& s, const TensorScope& t, int layer) {
  return {.around_attention = connection(s, t.under("hc_attn_"), true),
          .attention_norm = {t.gains("attn_norm", s.width), s.eps},
          .attention = attention(s, t.under("attn."), layer),
          .around_experts = connection(s, t.under("hc_ffn_"), true),
          .experts_norm = {t.gains("ffn_norm", s.width), s.eps},
          .experts = experts(s, t.under("ffn."), layer)};
}

Indexer StreamModel::declare_indexer(const StreamSettings& s, const TensorScope& t, int layer,
                                     const Log& keys) {
  return {
      .layer = layer,
      .query = t.released_as(s.dense).matrix("wq_b", s.index_heads * s.index_width, s.query_rank),
      .head_weights = t.matrix("weights_proj", s.index_heads, s.width),
      .keys = keys,
      .top_k = s.c.size("index_topk"),
      .spreads = !is_v41_ && keys.format.encoding == RowEncoding::kFp4};
}

void StreamModel::declare_head(const StreamSettings& s) {
  const TensorScope top(tensors_);
  final_norm_ = {top.gains("norm", s.width), s.eps};
  head_ = s.c.flag("tie_word_embeddings") ? embedding_ : top.matrix("head", vocabulary_, s.width);
}

void StreamModel::declare_block_drafter(const StreamSettings& s, int64_t stages) {
  tensors_.first_draft_entry = tensors_.entries.size();
  drafting_.block = s.c.integer("dspark_block_size", 1, 64);
  drafting_.placeholder = s.c.integer("dspark_noise_token_id", 0, vocabulary_ - 1);
  StreamSettings small = s;
  small.experts = s.c.integer("dspark_n_routed_experts", 1, kMaxExperts, s.experts);
  small.experts_per_token =
      s.c.integer("dspark_num_experts_per_tok", 1, small.experts, s.experts_per_token);

  const TensorScope top(tensors_);
  const TensorScope first = top.layer("mtp.", 0), last = top.layer("mtp.", stages - 1);
  BlockDrafter& drafter = block_drafter_.emplace();
  drafter.watched_layers = s.c.integers("dspark_target_layer_ids", 0, s.layers - 1);
  const int64_t watched = std::ssize(drafter.watched_layers);
  if (watched == 0) s.c.refuse("dspark_target_layer_ids", "a list of layers");
  drafter.context = first.released_as(s.dense).matrix("main_proj", s.width, watched * s.width);
  // The vendor takes the streams' mean. Their sum gives the same, with this epsilon.
  drafter.context_norm = {first.gains("main_norm", s.width), s.eps * streams_ * streams_};
  for (int stage = 0; stage < stages; ++stage) {
    drafter.stages.push_back(declare_layer(small, top.layer("mtp.", stage), s.layers + stage));
  }
  drafter.final_norm = {last.gains("norm", s.width), s.eps};
  const TensorScope links = last.under("markov_head.");
  const int64_t rank = s.c.size("dspark_markov_rank");
  drafter.link_from = links.embedding(is_v41_ ? "embed" : "markov_w1", vocabulary_, rank);
  drafter.link_to = links.matrix(is_v41_ ? "head" : "markov_w2", vocabulary_, rank);
  drafter.no_bias = top.computed(std::vector<float>(vocabulary_));
}

ResidualStreams StreamModel::start_streams(Step& step, const Tensor& start) const {
  using Reading = ResidualStreams::Reading;
  return {step, start, embedding_.cols, streams_, is_v41_ ? Reading::kInherited : Reading::kOwn};
}

Tensor StreamModel::watched(Step& step) const {
  return step.tensor(step.batch().chunk_of_row.rows,
                     block_drafter_ ? block_drafter_->context.cols : 0);
}

}  // namespace longskim
