#include "analysis/released_tensors.h"

#include <numeric>

#include "base/arithmetic.h"
#include "engine/weights.h"

namespace longskim {
namespace {

// The storage of the values, and of the scales.
std::pair<Storage, Storage> storage_of(const TensorEntry& entry) {
  using enum Storage;
  if (!entry.is_in_checkpoint()) return {entry.computed.empty() ? kI64 : kF32, kE8m0};
  switch (entry.release) {
    case Release::kBf16:
      return {kBf16, kE8m0};
    case Release::kF16:
      return {kF16, kE8m0};
    case Release::kF32:
      return {kF32, kE8m0};
    case Release::kI64:
      return {kI64, kE8m0};
    case Release::kFp8:
      return {kFp8, kE8m0};
    case Release::kFp8FloatScales:
      return {kFp8, kF32};
    case Release::kFp4:
    case Release::kPackedFp4:
      return {kFp4, kE8m0};
    case Release::kPackedInt4:
      return {kInt4, kBf16};
  }
  return {};
}

}  // namespace

std::vector<NamedTensorHeader> released_tensors(const TensorEntry& entry) {
  if (!entry.is_in_checkpoint()) return {};
  const std::string& name = entry.name;
  const int64_t rows = entry.shape.front();
  const int64_t cols = entry.shape.back();
  const Shape blocks{ceil_div(rows, entry.block.rows), ceil_div(cols, entry.block.cols)};
  switch (entry.release) {
    case Release::kBf16:
      return {{{"BF16", entry.shape}, name}};
    case Release::kF16:
      return {{{"F16", entry.shape}, name}};
    case Release::kF32:
      return {{{"F32", entry.shape}, name}};
    case Release::kI64:
      return {{{"I64", entry.shape}, name}};
    case Release::kFp8:
      return {{{"F8_E4M3", entry.shape}, name}, {{"F8_E8M0", blocks}, block_scale_name(name)}};
    case Release::kFp8FloatScales:
      return {{{"F8_E4M3", entry.shape}, name}, {{"F32", blocks}, name + "_scale_inv"}};
    case Release::kFp4:
      return {{{"I8", {rows, cols / 2}}, name},
              {{"F8_E8M0", {rows, cols / kFp4Block}}, block_scale_name(name)}};
    case Release::kPackedFp4:
      return {{{"U8", {rows, cols / 2}}, packed_name(name)},
              {{"U8", {rows, cols / kFp4Block}}, packed_scale_name(name)}};
    case Release::kPackedInt4:
      return {{{"I32", {rows, cols / 8}}, packed_name(name)},
              {{"BF16", {rows, cols / kFp4Block}}, packed_scale_name(name)},
              {{"I32", {2}}, packed_shape_name(name)}};
  }
  return {};
}

std::vector<StoredMatrix> as_released(const TensorTable& table) {
  std::vector<StoredMatrix> stored;
  stored.reserve(table.entries.size());
  for (const TensorEntry& entry : table.entries) {
    const auto [values, scales] = storage_of(entry);
    const int64_t cols =
        std::reduce(entry.shape.begin() + 1, entry.shape.end(), int64_t{1}, std::multiplies<>());
    stored.push_back({values, entry.shape[0], cols, nullptr, scales, nullptr, entry.block});
  }
  return stored;
}

}  // namespace longskim
