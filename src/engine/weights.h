// Matches a model's tensor table with a checkpoint, and hands the weights to a back end.
#pragma once

#include <vector>

#include "checkpoint/checkpoint.h"
#include "engine/quantize.h"
#include "kernels/backend.h"
#include "models/model.h"

namespace longskim {

// The names under which a quantised X.weight keeps its parts.
std::string packed_name(const std::string& name);        // X.weight_packed
std::string packed_scale_name(const std::string& name);  // X.weight_scale
std::string packed_shape_name(const std::string& name);  // X.weight_shape
std::string block_scale_name(const std::string& name);   // X.scale

// With its draft layers, unless the checkpoint was saved without them.
std::unique_ptr<Model> model_with_drafts(const Config& config, Precision precision,
                                         const Checkpoint& checkpoint);

class Weights {
 public:
  // Checks every name, type and shape. Tensors that the model does not use are reported. The table
  // and the checkpoint must outlive this, and any back end that it is placed on.
  Weights(const TensorTable& table, const Checkpoint& checkpoint);

  // Used where they lie in the files, or as int8. Tables that stay on the host are left out: the
  // system reads the few rows that a token needs from the disk.
  int64_t mapped_bytes() const { return mapped_bytes_; }
  int64_t copied_bytes() const { return copied_bytes_; }

  std::span<const StoredMatrix> stored() const { return stored_; }  // by Weight::id

  // Something else will supply or run this weight. It keeps its shape and storage but has no bytes,
  // so it is neither counted nor preloaded, and ops::ExpertMatmul passes over it.
  void leave_out(int32_t id);

  // The first only describes them so, for planning. The second converts those that have not been
  // left out, and must come before place().
  void describe_in_int8(const Model& model);
  void make_int8_copies(const Checkpoint& checkpoint, int threads);

  void place(Backend& backend) const;

  // Reads every page, so that no later step waits for the disk.
  void preload() const;

 private:
  const TensorTable& table_;
  std::vector<StoredMatrix> stored_;
  std::vector<int64_t> token_classes_;
  std::optional<Int8Copies> int8_;
  int64_t mapped_bytes_ = 0;
  int64_t copied_bytes_ = 0;
};

}  // namespace longskim
