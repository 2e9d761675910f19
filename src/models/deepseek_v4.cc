// DeepSeek V4. The residual is several streams wide. Every layer attends to a short window, and
// most also to a compressed history: all of it at 128 tokens a row, or an indexer's choice of it at
// 4 tokens a row. Every layer has experts, which the first few choose by token id.
#include <bit>

#include "layers/compressor.h"
#include "models/families.h"
#include "models/stream_model.h"

namespace longskim {
namespace {

// Layers of this ratio have an indexer, and their groups overlap.
constexpr int64_t kSparseRatio = 4;

// The dated releases' configs still count one draft layer.
constexpr int64_t kDraftStages = 3;

class DeepseekV4 final : public StreamModel {
 public:
  DeepseekV4(const StreamSettings& s, Precision precision, Drafts drafts)
      : StreamModel(s, precision, /*is_v41=*/false) {
    const TensorScope top(tensors_);
    for (int i = 0; i < s.layers; ++i) {
      const TensorScope t = top.layer("layers.", i);
      Layer& layer = layers_.emplace_back(Layer{declare_layer(s, t, i)});
      if (s.ratios[i] > 0) declare_history(s, t.under("attn."), i, layer);
    }
    final_connection_ = connection(s, top.under("hc_head_"), false);
    declare_head(s);

    if (drafts == Drafts::kWithout) return;
    if (s.c.has("dspark_block_size")) {
      declare_block_drafter(s, kDraftStages);
      draft_connection_ =
          connection(s, top.layer("mtp.", kDraftStages - 1).under("hc_head_"), false);
    } else if (s.c.integer("num_nextn_predict_layers", 0, kMaxLayers, 0) > 0) {
      declare_draft_layer(s, top.under("mtp.0."));
    }
  }

  Tensor forward(Step& step, const Tensor& token_ids) const override {
    ResidualStreams residual = start_streams(step, step.lookup(embedding_, token_ids));
    const Tensor for_drafts = watched(step);
    for (int number = 0; number < std::ssize(layers_); ++number) {
      step.begin_layer(number);
      const Layer& layer = layers_[number];
      layer.main(step, residual, token_ids, [&](const Tensor& x, const Queries& queries) {
        return layer.search(step, x, queries);
      });
      if (block_drafter_) block_drafter_->watch(step, number, residual, for_drafts);
    }
    if (block_drafter_) block_drafter_->remember(step, for_drafts);
    if (draft_) remember_for_draft_layer(step, token_ids, residual.streams());
    return residual.streams();
  }

  Tensor logits(Step& step, const Tensor& residual) const override {
    return step.project(head_, final_norm_.in_place(step, final_connection_.read(step, residual)));
  }

  Tensor draft(Step& step, const Tensor& token_ids, const Tensor& kept) const override {
    step.begin_layer(static_cast<int>(layers_.size()) - 1);
    const auto logits_of = [&](const Tensor& streams, const RmsNorm& norm) {
      return step.project(head_, norm.in_place(step, draft_connection_.read(step, streams)));
    };
    if (block_drafter_) {
      ResidualStreams residual = start_streams(step, step.lookup(embedding_, token_ids));
      block_drafter_->run_stages(step, residual, token_ids);
      return block_drafter_->linked(step, logits_of(residual.streams(), block_drafter_->final_norm),
                                    token_ids);
    }
    ResidualStreams residual =
        start_streams(step, draft_input(step, token_ids, {draft_->last_streams, kept}));
    draft_->layer(step, residual, token_ids, StreamLayer::no_search);
    step.run(ops::Copy{residual.streams(), kept});
    return logits_of(kept.row_range(kept.rows - 1, 1), draft_->final_norm);
  }

 private:
  struct Layer {
    StreamLayer main;
    std::optional<Compressor> entries;  // without it, the window is all
    std::optional<Compressor> keys;     // with the indexer; without them, every entry is read
    Indexer indexer;

    Tensor search(Step& step, const Tensor& x, const Queries& queries) const {
      const auto compressed = [&](const Compressor& compressor) {
        return compressor.rotated(step, compressor(step, x), main.attention.rotary);
      };
      if (entries)
        step.run(ops::Append{step.batch(), compressed(*entries), main.attention.entries});
      if (!keys) return {};
      indexer.file(step, compressed(*keys));
      const Tensor selection = step.tensor(x.rows, indexer.top_k, Element::kI32);
      const Step::Scope scope(step);
      step.select(indexer.layer,
                  indexer.search(step, x, queries.latent, &queries.rotation, selection));
      return selection;
    }
  };

  // The preview's multi-token prediction: one more layer, which takes a token with the streams
  // before it, and guesses the token after.
  struct DraftLayer {
    RmsNorm token_norm, stream_norm;
    Weight from_token, from_stream;
    Carry last_streams;
    StreamLayer layer;
    RmsNorm final_norm;
  };

  void declare_history(const StreamSettings& s, const TensorScope& t, int number, Layer& layer) {
    const int64_t ratio = s.ratios[number];
    layer.entries = compressor(s, t, ratio, s.head_width);
    layer.main.attention.entries =
        state_.log(stored_as({RowEncoding::kFp8, s.head_width, s.rotary_width}), 1, ratio);
    if (ratio != kSparseRatio) return;
    // FP4 keys need a width that a Hadamard matrix and whole blocks both fit.
    const bool fp4 = s.index_width >= kFp4Block && std::has_single_bit<uint64_t>(s.index_width);
    const RowFormat key = stored_as({fp4 ? RowEncoding::kFp4 : RowEncoding::kInt8, s.index_width});
    layer.indexer = declare_indexer(s, t.under("indexer."), number, state_.log(key, 1, ratio));
    layer.keys = compressor(s, t.under("indexer."), ratio, s.index_width);
  }

  Compressor compressor(const StreamSettings& s, const TensorScope& scope, int64_t ratio,
                        int64_t width) {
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

  void declare_draft_layer(const StreamSettings& s, const TensorScope& t) {
    tensors_.first_draft_entry = tensors_.entries.size();
    drafting_.kept_width = s.streams * s.width;
    const TensorScope dense = t.released_as(s.dense);
    draft_ = {.token_norm = {t.gains("enorm", s.width), s.eps},
              .stream_norm = {t.gains("hnorm", s.width), s.eps},
              .from_token = dense.matrix("e_proj", s.width, s.width),
              .from_stream = dense.matrix("h_proj", s.width, s.width),
              .last_streams = state_.carry({RowEncoding::kF32, drafting_.kept_width}, 1),
              .layer = declare_layer(s, t, static_cast<int>(s.layers)),
              .final_norm = {t.gains("norm", s.width), s.eps}};
    draft_connection_ = connection(s, t.under("hc_head_"), false);
  }

  Tensor draft_input(Step& step, const Tensor& token_ids, const History& streams) const {
    const int64_t width = embedding_.cols;
    const Tensor token = step.project(
        draft_->from_token, draft_->token_norm.in_place(step, step.lookup(embedding_, token_ids)));
    const Tensor before = draft_->stream_norm.in_place(step, step.previous(streams));
    const Tensor out =
        step.project(draft_->from_stream, before.reshaped(width)).reshaped(before.cols);
    for (int64_t first = 0; first < out.cols; first += width) {
      step.run(ops::Add{token, out.columns(first, width)});
    }
    return out;
  }

  void remember_for_draft_layer(Step& step, const Tensor& token_ids, const Tensor& streams) const {
    const Step::Scope scope(step);
    const History history = step.history(draft_->last_streams, streams);
    const StreamLayer& layer = draft_->layer;
    const Tensor x = layer.around_attention.read(step, draft_input(step, token_ids, history));
    layer.attention.remember(step, layer.attention_norm.in_place(step, x));
    step.update(ops::Remember{step.batch(), history});
  }

  std::vector<Layer> layers_;
  HyperConnection final_connection_, draft_connection_;
  std::optional<DraftLayer> draft_;
};

}  // namespace

std::unique_ptr<Model> make_deepseek_v4(const Config& config, Precision precision, Drafts drafts) {
  return std::make_unique<DeepseekV4>(StreamSettings(config), precision, drafts);
}

}  // namespace longskim
