#include "models/tensor_table.h"

#include <cmath>
#include <numeric>

namespace longskim {
namespace {

// Keeps the size of a vector through the product.
Typical typical_for_inputs(int64_t count) { return {0, 1 / std::sqrt(static_cast<float>(count))}; }

}  // namespace

TensorScope TensorScope::under(const std::string& prefix) const {
  return TensorScope(table_, prefix_ + prefix, usual_);
}

TensorScope TensorScope::layer(const std::string& prefix, int64_t index) const {
  return under(prefix + std::to_string(index) + ".");
}

TensorScope TensorScope::released_as(Release release) const {
  return TensorScope(table_, prefix_, release);
}

Weight TensorScope::add(TensorEntry entry, int64_t rows, int64_t cols) const {
  entry.name.insert(0, prefix_);
  entry.block = entry.stays_on_host ? ScaleBlock{1, kFineFp8Block} : table_.block;
  table_.entries.push_back(std::move(entry));
  return {static_cast<int32_t>(table_.entries.size() - 1), rows, cols};
}

Weight TensorScope::bare_matrix(const std::string& name, int64_t rows, int64_t cols) const {
  return add({name, {rows, cols}, WeightUse::kMatrix, usual_, typical_for_inputs(cols)}, rows,
             cols);
}

Weight TensorScope::matrix(const std::string& stem, int64_t rows, int64_t cols) const {
  return bare_matrix(stem + ".weight", rows, cols);
}

Weight TensorScope::embedding(const std::string& stem, int64_t rows, int64_t cols,
                              float spread) const {
  return add({stem + ".weight", {rows, cols}, WeightUse::kMatrix, usual_, {0, spread}}, rows, cols);
}

Weight TensorScope::gains(const std::string& stem, int64_t width) const {
  return values(stem + ".weight", {width}, {1, 0.2F});
}

Weight TensorScope::taps(const std::string& stem, int64_t channels, int64_t count) const {
  return add({stem + ".weight",
              {channels, 1, count},
              WeightUse::kTransposedVector,
              usual_,
              typical_for_inputs(count)},
             count, channels);
}

WeightBank TensorScope::experts(int64_t count, const std::string& stem, int64_t rows,
                                int64_t cols) const {
  const WeightBank bank{layer("", 0).matrix(stem, rows, cols), static_cast<int32_t>(count)};
  for (int64_t expert = 1; expert < count; ++expert) layer("", expert).matrix(stem, rows, cols);
  return bank;
}

Weight TensorScope::values(const std::string& name, std::vector<int64_t> shape,
                           Typical typical) const {
  const int64_t count = std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
  return add({name, std::move(shape), WeightUse::kVector, usual_, typical}, 1, count);
}

Weight TensorScope::padded_values(const std::string& name, std::vector<int64_t> released_shape,
                                  int64_t used, Typical typical) const {
  TensorEntry entry{name, std::move(released_shape), WeightUse::kVector, usual_, typical};
  entry.values_used = used;
  return add(std::move(entry), 1, used);
}

Weight TensorScope::ids(const std::string& name, int64_t rows, int64_t cols, int64_t limit) const {
  return add({name, {rows, cols}, WeightUse::kMatrix, Release::kI64, {}, limit}, rows, cols);
}

Weight TensorScope::computed(std::vector<float> values) const {
  const int64_t count = std::ssize(values);
  return add({.shape = {count}, .use = WeightUse::kVector, .computed = std::move(values)}, 1,
             count);
}

Weight TensorScope::computed_integers(std::vector<int64_t> values) const {
  const int64_t count = std::ssize(values);
  return add({.shape = {count}, .use = WeightUse::kMatrix, .computed_integers = std::move(values)},
             1, count);
}

Weight TensorScope::token_classes(int64_t vocabulary, int64_t classes) const {
  return add({.shape = {vocabulary}, .use = WeightUse::kMatrix, .token_classes = classes}, 1,
             vocabulary);
}

Weight TensorScope::host_table(const std::string& stem, int64_t rows, int64_t cols) const {
  TensorEntry entry{stem + ".weight", {rows, cols}, WeightUse::kMatrix, usual_};
  entry.stays_on_host = true;
  return add(std::move(entry), rows, cols);
}

}  // namespace longskim
