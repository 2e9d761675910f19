// Matches a model's tensor table with a checkpoint, and hands the weights to a back end.
#pragma once

#include <vector>

#include "checkpoint/checkpoint.h"
#include "kernels/backend.h"
#include "models/tensor_table.h"

namespace longskim {

// The names under which a quantised X.weight keeps its parts.
std::string packed_name(const std::string& name);        // X.weight_packed
std::string packed_scale_name(const std::string& name);  // X.weight_scale
std::string block_scale_name(const std::string& name);   // X.scale

class Weights {
 public:
  // Checks every name, type and shape. Tensors that the model does not use are reported. The table
  // and the checkpoint must outlive this, and any back end that it is placed on.
  Weights(const TensorTable& table, const Checkpoint& checkpoint);

  int64_t mapped_bytes() const { return mapped_bytes_; }  // used where they lie in the files
  int64_t copied_bytes() const { return copied_bytes_; }

  std::span<const StoredMatrix> stored() const { return stored_; }  // by Weight::id

  void place(Backend& backend) const;

  // Reads every page, so that no later step waits for the disk.
  void preload() const;

 private:
  const TensorTable& table_;
  std::vector<StoredMatrix> stored_;
  int64_t mapped_bytes_ = 0;
  int64_t copied_bytes_ = 0;
};

}  // namespace longskim
