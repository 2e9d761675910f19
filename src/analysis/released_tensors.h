// An entry of a tensor table as its vendor ships it, known without a checkpoint.
#pragma once

#include "checkpoint/safetensors.h"
#include "models/tensor_table.h"

namespace longskim {

// The values, then the scales if the release has them. None for a computed entry.
std::vector<NamedTensorHeader> released_tensors(const TensorEntry& entry);

// What Weights::stored() would hold, less the addresses.
std::vector<StoredMatrix> as_released(const TensorTable& table);

}  // namespace longskim
