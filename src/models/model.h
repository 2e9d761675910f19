// A model is what its config declares, a table of tensors and a layout of state, and a forward pass
// over shared layers. It holds handles only, so it can be built without any weights.
#pragma once

#include <memory>

#include "base/config.h"
#include "layers/step.h"
#include "models/tensor_table.h"
#include "state/layout.h"

namespace longskim {

// Whether to declare the draft layers that a config has.
enum class Drafts { kWithout, kWith };

// A model's draft layers, of either kind.
struct Drafting {
  int64_t kept_width = 0;  // if they guess one token at a time
  int64_t block = 0;       // or this many at once, from rows that hold the `placeholder` token
  int32_t placeholder = 0;

  explicit operator bool() const { return kept_width > 0 || block > 0; }
};

class Model {
 public:
  // Bounds on a config, so that a corrupt one is refused before it is acted on.
  static constexpr int64_t kMaxLayers = 512;
  static constexpr int64_t kMaxExperts = 4096;
  static constexpr int64_t kMaxHeads = 4096;
  static constexpr int64_t kMaxContext = 1 << 24;  // positions are exact in float32

  // Part of the name of stored state. Raise it when a correction changes what any family stores.
  static constexpr int kStateVersion = 1;

  virtual ~Model() = default;

  // From token ids, [rows, 1], to each token's final residual.
  virtual Tensor forward(Step& step, const Tensor& token_ids) const = 0;

  // From some rows of that to their logits.
  virtual Tensor logits(Step& step, const Tensor& residual) const = 0;

  // Guesses at what follows a sequence, in a step of one chunk that leaves its state alone. The
  // first id is the token that is yet to be fed. For a block, the result is a row of logits for
  // each id. Otherwise the later ids are earlier guesses, the result is the logits that follow
  // the last, and `kept`, [rows, kept_width], is as the call for the guess before left it.
  virtual Tensor draft(Step& /*step*/, const Tensor& /*token_ids*/, const Tensor& /*kept*/) const {
    return {};
  }

  const Drafting& drafting() const { return drafting_; }
  const TensorTable& tensors() const { return tensors_; }
  const StateLayout& state() const { return state_; }
  int64_t vocabulary() const { return vocabulary_; }
  int64_t context_limit() const { return context_limit_; }

  // If not 0, the upper layers keep nothing but windows. Their state and the logits are then right
  // once they have run on so many tokens in a row, whatever came before. See Step::shed.
  int64_t tail() const { return tail_; }

 protected:
  explicit Model(Precision precision) : precision_(precision) {}

  // How rows of state are stored: as `narrow` says in `fast`, and as float32 in `exact`.
  RowFormat stored_as(const RowFormat& narrow) const {
    return precision_ == Precision::kFast ? narrow : RowFormat{RowEncoding::kF32, narrow.width};
  }

  TensorTable tensors_;
  StateLayout state_;
  Drafting drafting_;
  int64_t vocabulary_ = 0;
  int64_t context_limit_ = 0;
  int64_t tail_ = 0;

 private:
  Precision precision_;
};

// Throws BadInput for an unknown model type, or a setting that the family does not implement.
std::unique_ptr<Model> make_model(const Config& config, Precision precision,
                                  Drafts drafts = Drafts::kWithout);

// The config of the same weights, with sparse layers that select so many rows. Throws BadInput if
// it has no such layers.
Config with_top_k(const Config& config, int64_t top_k);

// Where a multimodal release keeps the settings of its text model.
Config text_config(const Config& config);

}  // namespace longskim
