// The tensors that a model declares. The table drives the check at load and the synthetic
// checkpoints, and it needs no checkpoint itself: declaring a tensor only yields a handle.
#pragma once

#include <string>
#include <vector>

#include "kernels/backend.h"

namespace longskim {

// How a vendor ships a tensor. Loading goes by what the checkpoint holds, not by this.
enum class Release {
  kBf16,
  kF16,
  kF32,
  kI64,
  kFp8,             // X.weight, with E8M0 X.scale
  kFp8FloatScales,  // X.weight, with F32 X.weight_scale_inv
  kFp4,             // X.weight as I8, with X.scale
  kPackedFp4,       // X.weight_packed as U8, with X.weight_scale
  kPackedInt4,      // X.weight_packed as I32, with BF16 X.weight_scale, and X.weight_shape
};

// The mean and standard deviation of a tensor's values in a synthetic checkpoint.
struct Typical {
  float mean = 0;
  float spread = 1;
};

struct TensorEntry {
  std::string name;
  std::vector<int64_t> shape;
  WeightUse use;
  Release release;
  Typical typical;
  int64_t id_limit = 0;         // if set, the values are ids below this
  int64_t values_used = 0;      // if set, any shape with this many values or more will do
  std::vector<float> computed;  // if set, these are the values, and no checkpoint holds them
  std::vector<int64_t> computed_integers;  // likewise
  int64_t token_classes = 0;   // if set, the tokenizer gives each id one of so many classes
  ScaleBlock block;            // if it is FP8
  bool stays_on_host = false;  // a table too large for a GPU, of which a token reads a few rows

  bool is_of_indexer() const { return name.find("indexer.") != std::string::npos; }

  bool is_in_checkpoint() const {
    return computed.empty() && computed_integers.empty() && token_classes == 0;
  }
};

struct TensorTable {
  std::vector<TensorEntry> entries;  // by Weight::id
  std::vector<std::string> skipped;  // parts of the names of tensors that are not for us
  ScaleBlock block;                  // of the FP8 matrices that are declared next
  size_t first_draft_entry = SIZE_MAX;
};

// Declares tensors whose names share a prefix.
class TensorScope {
 public:
  explicit TensorScope(TensorTable& table, std::string prefix = "", Release usual = Release::kBf16)
      : table_(table), prefix_(std::move(prefix)), usual_(usual) {}

  TensorScope under(const std::string& prefix) const;
  TensorScope layer(const std::string& prefix, int64_t index) const;  // "<prefix><index>."
  TensorScope released_as(Release release) const;

  // These four add ".weight" to the stem.
  Weight matrix(const std::string& stem, int64_t rows, int64_t cols) const;
  Weight embedding(const std::string& stem, int64_t rows, int64_t cols, float spread = 1) const;
  Weight gains(const std::string& stem, int64_t width) const;  // of a norm
  Weight taps(const std::string& stem, int64_t channels, int64_t count) const;

  // "<prefix><expert>.<stem>.weight" for each expert.
  WeightBank experts(int64_t count, const std::string& stem, int64_t rows, int64_t cols) const;

  // These take the whole name.
  Weight bare_matrix(const std::string& name, int64_t rows, int64_t cols) const;
  Weight values(const std::string& name, std::vector<int64_t> shape, Typical typical) const;
  Weight padded_values(const std::string& name, std::vector<int64_t> released_shape, int64_t used,
                       Typical typical) const;
  Weight ids(const std::string& name, int64_t rows, int64_t cols, int64_t limit) const;

  // "<stem>.weight", with a scale for each 32 values of a row if it is FP8.
  Weight host_table(const std::string& stem, int64_t rows, int64_t cols) const;

  Weight computed(std::vector<float> values) const;
  Weight computed_integers(std::vector<int64_t> values) const;
  Weight token_classes(int64_t vocabulary, int64_t classes) const;

 private:
  Weight add(TensorEntry entry, int64_t rows, int64_t cols) const;

  TensorTable& table_;
  std::string prefix_;
  Release usual_;
};

}  // namespace longskim
