// DeepSeek V4.1. Its layers are V4's, but only a few *sources* keep a history, and only a few
// choose from one. The layers after them read the same entries at the same choice. One indexer also
// narrows the history to a *pool*, which is all that the later ones search. Two layers start with
// a look-up in an n-gram memory.
#include <algorithm>

#include "layers/compressor.h"
#include "layers/ngram_memory.h"
#include "models/families.h"
#include "models/ngram_hashing.h"
#include "models/stream_model.h"

namespace longskim {
namespace {

class DeepseekV41 final : public StreamModel {
 public:
  DeepseekV41(const StreamSettings& s, Precision precision, Drafts drafts)
      : StreamModel(s, precision, /*is_v41=*/true), top_k_(s.c.size("index_topk")) {
    tensors_.skipped = {"mtp.", "vision.", "aligner.", "image_", "bias_vl"};
    tensors_.block = {kFineFp8Block, kFineFp8Block};
    declare_pool(s);
    const TensorScope top(tensors_);
    for (int i = 0; i < s.layers; ++i) {
      const TensorScope t = top.layer("layers.", i);
      Layer& layer = layers_.emplace_back(Layer{declare_layer(s, t, i)});
      if (s.ratios[i] > 0) declare_history(s, t.under("attn."), i, layer);
    }
    if (pool_layer_ >= 0 && !layers_[pool_layer_].indexer) {
      s.c.refuse("candidate_source_layer_id", "one of index_source_layer_ids");
    }
    declare_memories(s);
    declare_head(s);
    // Each upper layer reaches back through its window.
    if (first_upper_layer() > 0) tail_ = (s.layers - first_upper_layer()) * (s.window - 1) + 1;
    const int64_t stages = s.c.integer("num_nextn_predict_layers", 0, kMaxLayers, 0);
    if (drafts == Drafts::kWith && stages > 0) declare_block_drafter(s, stages);
  }

  Tensor forward(Step& step, const Tensor& token_ids) const override {
    ResidualStreams residual = start_streams(step, step.lookup(embedding_, token_ids));
    const History ids{last_ids_, token_ids};
    const Choices choices{step.tensor(token_ids.rows, top_k_, Element::kI32),
                          step.tensor(token_ids.rows, pool_blocks_, Element::kI32)};
    const Tensor for_drafts = watched(step);
    std::optional<ResidualStreams> upper;  // the rows that are not shed
    int64_t rows = token_ids.rows;
    for (int number = 0; number < std::ssize(layers_); ++number) {
      step.begin_layer(number);
      const Layer& layer = layers_[number];
      if (layer.memory) (*layer.memory)(step, ids, residual.streams());
      if (number == last_memory_layer_) step.update(ops::Remember{step.batch(), ids});
      if (layer.source) file(step, layer, residual);
      if (tail_ > 0 && number == first_upper_layer())
        upper = residual.first_rows(rows = step.shed());
      if (rows == 0) continue;

      ResidualStreams& live = upper ? *upper : residual;
      const Choices own{choices.keys.row_range(0, rows), choices.pool.row_range(0, rows)};
      if (block_drafter_) block_drafter_->watch(step, number, live, for_drafts.row_range(0, rows));
      layer.main(step, live, token_ids.row_range(0, rows),
                 [&](const Tensor& x, const Queries& queries) {
                   if (layer.indexer) choose(step, *layer.indexer, x, queries, own);
                   return layer.main.attention.entries ? own.keys : Tensor{};
                 });
    }
    if (block_drafter_ && rows > 0) block_drafter_->remember(step, for_drafts.row_range(0, rows));
    return residual.inherited_mix(step);
  }

  Tensor logits(Step& step, const Tensor& residual) const override {
    return step.project(head_, final_norm_(step, residual));
  }

  Tensor draft(Step& step, const Tensor& token_ids, const Tensor& /*kept*/) const override {
    step.begin_layer(static_cast<int>(layers_.size()) - 1);
    ResidualStreams residual = start_streams(step, step.lookup(embedding_, token_ids));
    block_drafter_->run_stages(step, residual, token_ids);
    const Tensor x = block_drafter_->final_norm.in_place(step, residual.inherited_mix(step));
    return block_drafter_->linked(step, step.project(head_, x), token_ids);
  }

 private:
  struct Source {
    Compressor compressor;
    Weight key;
    RmsNorm key_norm;
    Log entries, keys;
  };

  struct Layer {
    StreamLayer main;
    std::optional<NgramMemory> memory;
    std::optional<Source> source;
    std::optional<Indexer> indexer;
  };

  // Each token's, as the latest indexer left them.
  struct Choices {
    Tensor keys, pool;
  };

  // From its attention on, nothing is kept but windows.
  int64_t first_upper_layer() const {
    return std::max<int64_t>(latest_source_, last_memory_layer_);
  }

  static void file(Step& step, const Layer& layer, const ResidualStreams& residual) {
    const Step::Scope scope(step);
    const Tensor x = layer.main.attention_norm.in_place(step, residual.inherited_mix(step));
    const Source& source = *layer.source;
    const Tensor entries = source.compressor(step, x);
    const Tensor keys = source.key_norm.in_place(step, step.project(source.key, entries));
    for (const auto& [rows, log] : {std::pair(entries, source.entries), {keys, source.keys}}) {
      step.run(ops::Append{
          step.batch(), source.compressor.rotated(step, rows, layer.main.attention.rotary), log});
    }
  }

  void choose(Step& step, const Indexer& indexer, const Tensor& x, const Queries& queries,
              const Choices& choices) const {
    const Step::Scope scope(step);
    ops::Select search = indexer.search(step, x, queries.latent, &queries.rotation, choices.keys);
    if (indexer.layer == pool_layer_) {
      ops::Select blocks = search;
      blocks.out = choices.pool;
      blocks.block = pool_block_;
      step.run(blocks);
      step.announce(Choice::kPool, indexer.layer, choices.pool);
    }
    // The pool's maker chooses from all keys. But its best k lie in its best k blocks, so a pool
    // of more blocks than that saves it a second pass.
    const int first_in_pool = pool_layer_ + (pool_blocks_ > top_k_ ? 0 : 1);
    if (pool_layer_ >= 0 && indexer.layer >= first_in_pool) {
      search.block = pool_block_;
      search.pool = choices.pool;
    }
    step.select(indexer.layer, search);
  }

  static bool lists(const StreamSettings& s, const char* key, int layer) {
    return std::ranges::count(s.c.integers(key, 0, s.layers - 1), layer) > 0;
  }

  void declare_pool(const StreamSettings& s) {
    pool_layer_ = s.c.integer("candidate_source_layer_id", -kMaxLayers, s.layers - 1, -1);
    if (pool_layer_ < 0) return;
    pool_block_ = s.c.integer("candidate_block_size", 2, 1024);
    pool_blocks_ = s.c.integer("candidate_topk_blocks", ceil_div(top_k_ - 1, pool_block_) + 1,
                               Config::kMaxSize);
  }

  void declare_history(const StreamSettings& s, const TensorScope& t, int number, Layer& layer) {
    const int64_t ratio = s.ratios[number];
    const bool chooses = lists(s, "index_source_layer_ids", number);
    if (lists(s, "kv_source_layer_ids", number)) {
      if (!chooses) s.c.refuse("index_source_layer_ids", "every layer of kv_source_layer_ids");
      if (pool_layer_ >= 0 && number > pool_layer_) {
        s.c.refuse("candidate_source_layer_id", "no layer before the last of kv_source_layer_ids");
      }
      layer.source = source(s, t, ratio);
      latest_source_ = number;
    }
    if (latest_source_ < 0 || s.ratios[latest_source_] != ratio) {
      s.c.refuse("kv_source_layer_ids", "the first layer of each run of equal compress_ratios");
    }
    const Source& source = *layers_[latest_source_].source;
    layer.main.attention.entries = source.entries;
    if (chooses) layer.indexer = declare_indexer(s, t.under("indexer."), number, source.keys);
  }

  Source source(const StreamSettings& s, const TensorScope& t, int64_t ratio) {
    const TensorScope pooling = t.under("compressor.");
    Compressor compressor{.ratio = ratio,
                          .value = pooling.matrix("wkv", s.head_width, s.width),
                          .norm = {pooling.gains("norm", s.head_width), s.eps}};
    if (ratio > 1) {
      compressor.gate = pooling.matrix("wgate", s.head_width, s.width);
      compressor.position_bias = t.computed(std::vector<float>(ratio * s.head_width));
      compressor.unfinished = state_.carry({RowEncoding::kF32, 2 * s.head_width}, ratio - 1);
    }
    const auto log = [&](RowEncoding narrow, int64_t run, RowEncoding otherwise, int64_t width) {
      return state_.log(stored_as({width % run == 0 ? narrow : otherwise, width}), 1, ratio);
    };
    return {.compressor = compressor,
            .key = t.matrix("indexer.wk", s.index_width, s.head_width),
            .key_norm = {t.gains("indexer.k_norm", s.index_width), s.eps},
            .entries = log(RowEncoding::kFineFp4, kFineFp4Run, RowEncoding::kBf16, s.head_width),
            .keys = log(RowEncoding::kFp4, kFp4Block, RowEncoding::kInt8, s.index_width)};
  }

  void declare_memories(const StreamSettings& s) {
    const std::vector<int64_t> numbers = s.c.integers("engram_layer_ids", 0, s.layers - 1);
    if (numbers.empty()) return;
    const std::vector<int64_t> sizes = s.c.integers("engram_num_embeddings", 1, INT32_MAX);
    const int64_t longest = s.c.integer("engram_max_ngram_size", 2, 16);
    const int64_t columns = (longest - 1) * s.c.integer("engram_n_heads", 1, 64);
    const int64_t row_width = s.c.size("engram_head_dim");
    const int64_t class_count = s.c.size("engram_compressed_vocab_size");
    const TensorScope top(tensors_);
    const Weight classes = top.token_classes(vocabulary_, class_count);
    last_ids_ = state_.carry({RowEncoding::kF32, 1}, longest - 1);  // four bytes each
    last_memory_layer_ = std::ranges::max(numbers);

    // Each column has a range of rows as long as the next prime.
    int64_t prime = s.c.integer("engram_vocab_size", 2, INT32_MAX) - 1;
    for (size_t i = 0; i < numbers.size(); ++i) {
      std::vector<int64_t> hashing = hash_multipliers(numbers[i], class_count, longest);
      hashing.push_back(0);
      for (int64_t column = 0; column < columns; ++column) {
        hashing.push_back(hashing.back() + (prime = prime_from(prime + 1)));
      }
      if (i >= sizes.size() || sizes[i] < hashing.back()) {
        s.c.refuse("engram_num_embeddings",
                   fmt::format("{} rows for layer {}", hashing.back(), numbers[i]));
      }
      const TensorScope t = top.layer("layers.", numbers[i]).under("engram.");
      const TensorScope dense = t.released_as(s.dense);
      layers_[numbers[i]].memory = {
          .classes = classes,
          .hashing = t.computed_integers(hashing),
          .padding = static_cast<int32_t>(s.c.integer("engram_pad_token_id", 0, vocabulary_ - 1)),
          .table = dense.host_table("embed", sizes[i], row_width),
          .projection = dense.matrix("wkv", (s.streams + 1) * s.width, columns * row_width),
          .stream_gains = t.values("q_weight", {s.streams, s.width}, {1, 0.2F}),
          .key_gains = t.values("k_weight", {s.streams, s.width}, {1, 0.2F}),
          .eps = s.eps};
    }
  }

  const int64_t top_k_;
  int pool_layer_ = -1;
  int64_t pool_blocks_ = 0, pool_block_ = 1;
  int latest_source_ = -1;
  int64_t last_memory_layer_ = -1;
  Carry last_ids_;
  std::vector<Layer> layers_;
};

}  // namespace

std::unique_ptr<Model> make_deepseek_v41(const Config& config, Precision precision, Drafts drafts) {
  return std::make_unique<DeepseekV41>(StreamSettings(config), precision, drafts);
}

}  // namespace longskim
