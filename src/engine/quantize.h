// --quantize int8: which BF16 matrices become int8, and how.
#pragma once

#include "base/budget.h"
#include "checkpoint/checkpoint.h"
#include "models/model.h"

namespace longskim {

// `stored`, by Weight::id, with those matrices described as int8. Their addresses are left as they
// were. Routers, indexers, compressors and tables that are only looked up stay as stored.
std::vector<StoredMatrix> described_in_int8(const Model& model,
                                            std::span<const StoredMatrix> stored);

// Writes ceil(cols / kInt8Block) scales and `cols` codes.
void quantize_row(const uint8_t* bf16, int64_t cols, uint8_t* codes, uint8_t* scales);

// Owns the int8 copies. Their bytes are charged with the other weights.
class Int8Copies {
 public:
  // Points each matrix that is described as int8, and has an address, at a copy. The BF16 is read
  // past the system's cache, so it takes no memory. Throws ReadFailure.
  Int8Copies(std::span<StoredMatrix> stored, const Checkpoint& checkpoint, int threads);

 private:
  Budget uncharged_{INT64_MAX};
  Buffer copies_;
};

}  // namespace longskim
