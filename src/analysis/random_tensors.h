// Random bytes for an entry of a tensor table.
#pragma once

#include <functional>

#include "models/tensor_table.h"

namespace longskim {

// Passes the bytes of its released tensors to `write`, in order and in pieces. They depend on the
// seed and the entry alone, so a change to one tensor of a table leaves the others as they were.
void write_random_tensors(const TensorEntry& entry, uint64_t seed,
                          const std::function<void(std::span<const std::byte>)>& write);

}  // namespace longskim
