#include "engine/weights.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "base/arithmetic.h"
#include "base/console.h"
#include "base/interrupt.h"
#include "base/stored_values.h"
#include "text/token_classes.h"

namespace longskim {
namespace {

struct Dtype {
  std::string_view name;
  Storage storage;
};

StoredMatrix integers(const std::vector<int64_t>& values) {
  return {Storage::kI64, 1, std::ssize(values), reinterpret_cast<const uint8_t*>(values.data())};
}

// Finds each entry's bytes, and remembers which of the checkpoint's tensors it has taken.
class Resolver {
 public:
  explicit Resolver(const Checkpoint& checkpoint) : checkpoint_(checkpoint) {}

  StoredMatrix resolve(const TensorEntry& entry) {
    if (!entry.computed.empty()) {
      return {Storage::kF32, 1, std::ssize(entry.computed),
              reinterpret_cast<const uint8_t*>(entry.computed.data())};
    }
    if (!entry.computed_integers.empty()) return integers(entry.computed_integers);
    if (entry.id_limit > 0) return ids(entry);
    return entry.use == WeightUse::kMatrix ? matrix(entry) : vector(entry);
  }

  void report_unused(const TensorTable& table) const {
    std::vector<std::string_view> unused;
    for (const auto& named : checkpoint_.tensors()) {
      const auto in_name = [&](const std::string& part) {
        return named.first.find(part) != std::string_view::npos;
      };
      if (taken_.contains(named.second) || std::ranges::any_of(table.skipped, in_name)) continue;
      unused.push_back(named.first);
    }
    if (unused.empty()) return;
    notice(fmt::format("{}: ignoring {} tensor(s) that config.json has no place for, such as {}",
                       checkpoint_.find(unused[0])->file->string(), unused.size(), unused[0]));
  }

 private:
  struct Taken {
    Storage storage;
    const uint8_t* data;
  };

  Taken take(const std::string& name, const Shape& shape, std::initializer_list<Dtype> allowed) {
    const StoredTensor& tensor = checkpoint_.at(name, shape);
    const auto dtype = std::ranges::find(allowed, tensor.dtype, &Dtype::name);
    if (dtype == allowed.end()) {
      std::vector<std::string_view> names;
      for (const Dtype& known : allowed) names.push_back(known.name);
      throw BadInput("{}: {} is {}, expected {}", tensor.file->string(), name, tensor.dtype,
                     fmt::join(names, " or "));
    }
    if (tensor.shape != shape) {
      throw BadInput("{}: {} has shape {}, expected {} from config.json", tensor.file->string(),
                     name, format_shape(tensor.shape), format_shape(shape));
    }
    taken_.insert(&tensor);
    return {dtype->storage, tensor.data};
  }

  Taken take_floats(const std::string& name, const Shape& shape) {
    return take(name, shape,
                {{"BF16", Storage::kBf16}, {"F16", Storage::kF16}, {"F32", Storage::kF32}});
  }

  StoredMatrix vector(const TensorEntry& entry) {
    const StoredTensor& tensor = checkpoint_.at(entry.name, entry.shape);
    if (entry.values_used > 0 && tensor.elements() >= entry.values_used) {
      const Taken values = take_floats(entry.name, tensor.shape);
      return {values.storage, 1, entry.values_used, values.data};
    }
    const Taken values = take_floats(entry.name, entry.shape);
    return {values.storage, entry.shape[0], tensor.elements() / entry.shape[0], values.data};
  }

  // Kernels index with these ids unchecked.
  StoredMatrix ids(const TensorEntry& entry) {
    const Taken ids =
        take(entry.name, entry.shape, {{"I64", Storage::kI64}, {"I32", Storage::kI32}});
    const StoredMatrix table{ids.storage, entry.shape[0], entry.shape[1], ids.data};
    for (int64_t i = 0; i < table.rows * table.cols; ++i) {
      const float id = value_at(table, 0, i);
      if (id >= 0 && id < entry.id_limit) continue;
      throw BadInput("{}: {} holds {}, expected ids from 0 to {}",
                     checkpoint_.find(entry.name)->file->string(), entry.name, id,
                     entry.id_limit - 1);
    }
    return table;
  }

  StoredMatrix matrix(const TensorEntry& entry) {
    if (const StoredTensor* packed = checkpoint_.find(packed_name(entry.name))) {
      if (packed->dtype == "I32") return int4(entry);
      return fp4(entry, packed_name(entry.name), "U8", packed_scale_name(entry.name));
    }
    const std::string& dtype = checkpoint_.at(entry.name, entry.shape).dtype;
    if (dtype == "I8") return fp4(entry, entry.name, "I8", block_scale_name(entry.name));
    if (dtype == "F8_E4M3") return fp8(entry);
    const Taken values = take_floats(entry.name, entry.shape);
    return {values.storage, entry.shape[0], entry.shape[1], values.data};
  }

  StoredMatrix fp8(const TensorEntry& entry) {
    const int64_t rows = entry.shape[0];
    const int64_t cols = entry.shape[1];
    const Taken values = take(entry.name, entry.shape, {{"F8_E4M3", Storage::kFp8}});
    // Despite its name, weight_scale_inv multiplies too.
    const std::string inverse = entry.name + "_scale_inv";
    const Taken scales = take(checkpoint_.find(inverse) ? inverse : block_scale_name(entry.name),
                              {ceil_div(rows, entry.block.rows), ceil_div(cols, entry.block.cols)},
                              {{"F8_E8M0", Storage::kE8m0}, {"F32", Storage::kF32}});
    return {Storage::kFp8, rows, cols, values.data, scales.storage, scales.data, entry.block};
  }

  void check_whole_blocks(const std::string& name, int64_t cols) const {
    if (cols % kFp4Block == 0) return;
    throw BadInput("{}: {} has {} columns, expected a multiple of {} for 4-bit weights",
                   checkpoint_.find(name)->file->string(), name, cols, kFp4Block);
  }

  StoredMatrix int4(const TensorEntry& entry) {
    const int64_t rows = entry.shape[0];
    const int64_t cols = entry.shape[1];
    const std::string name = packed_name(entry.name);
    check_whole_blocks(name, cols);
    const Taken values = take(name, {rows, cols / 8}, {{"I32", Storage::kInt4}});
    const Taken scales =
        take(packed_scale_name(entry.name), {rows, cols / kFp4Block}, {{"BF16", Storage::kBf16}});
    // It repeats what the other two shapes say.
    taken_.insert(checkpoint_.find(packed_shape_name(entry.name)));
    return {Storage::kInt4, rows, cols, values.data, Storage::kBf16, scales.data};
  }

  StoredMatrix fp4(const TensorEntry& entry, const std::string& name, std::string_view dtype,
                   const std::string& scale_name) {
    const int64_t rows = entry.shape[0];
    const int64_t cols = entry.shape[1];
    const Taken values = take(name, {rows, cols / 2}, {{dtype, Storage::kFp4}});
    check_whole_blocks(name, cols);
    const Taken scales = take(scale_name, {rows, cols / kFp4Block},
                              {{"F8_E8M0", Storage::kE8m0}, {"U8", Storage::kE8m0}});
    return {Storage::kFp4, rows, cols, values.data, Storage::kE8m0, scales.data};
  }

  const Checkpoint& checkpoint_;
  std::unordered_set<const StoredTensor*> taken_;
};

void touch_pages(const uint8_t* start, int64_t bytes) {
  for (int64_t i = 0; i < bytes; i += 4096) static_cast<const volatile uint8_t*>(start)[i];
}

}  // namespace

std::string packed_name(const std::string& name) { return name + "_packed"; }
std::string packed_scale_name(const std::string& name) { return name + "_scale"; }
std::string packed_shape_name(const std::string& name) { return name + "_shape"; }
std::string block_scale_name(const std::string& name) {
  return name.substr(0, name.rfind("weight")) + "scale";
}

std::unique_ptr<Model> model_with_drafts(const Config& config, Precision precision,
                                         const Checkpoint& checkpoint) {
  std::unique_ptr<Model> model = make_model(config, precision, Drafts::kWith);
  const TensorTable& table = model->tensors();
  if (!model->drafting() || checkpoint.find(table.entries[table.first_draft_entry].name)) {
    return model;
  }
  return make_model(config, precision, Drafts::kWithout);
}

Weights::Weights(const TensorTable& table, const Checkpoint& checkpoint) : table_(table) {
  Resolver resolver(checkpoint);
  for (const TensorEntry& entry : table.entries) {
    if (entry.token_classes > 0) {
      token_classes_ = read_token_classes(checkpoint.folder(), entry.shape[0], entry.token_classes);
    }
    const StoredMatrix& stored = stored_.emplace_back(
        entry.token_classes > 0 ? integers(token_classes_) : resolver.resolve(entry));
    if (entry.stays_on_host) continue;
    (entry.use == WeightUse::kMatrix ? mapped_bytes_ : copied_bytes_) +=
        resident_bytes(stored, entry.use);
  }
  resolver.report_unused(table);
}

void Weights::leave_out(int32_t id) {
  StoredMatrix& stored = stored_[id];
  const TensorEntry& entry = table_.entries[id];
  if (stored.values && !entry.stays_on_host) {
    (entry.use == WeightUse::kMatrix ? mapped_bytes_ : copied_bytes_) -=
        resident_bytes(stored, entry.use);
  }
  stored.values = stored.scales = nullptr;
}

void Weights::describe_in_int8(const Model& model) {
  for (size_t id = 0; const StoredMatrix& matrix : described_in_int8(model, stored_)) {
    mapped_bytes_ += stored_bytes(matrix) - stored_bytes(stored_[id]);
    stored_[id++] = matrix;
  }
}

void Weights::make_int8_copies(const Checkpoint& checkpoint, int threads) {
  int8_.emplace(stored_, checkpoint, threads);
}

void Weights::place(Backend& backend) const {
  for (int32_t id = 0; id < std::ssize(stored_); ++id) {
    const StoredMatrix& stored = stored_[id];
    backend.place(id, stored, stored.values ? table_.entries[id].use : WeightUse::kMatrix);
  }
}

void Weights::preload() const {
  ProgressBar progress("Reading weights", ProgressBar::Unit::kBytes, mapped_bytes_);
  int64_t done = 0;
  for (size_t id = 0; const StoredMatrix& stored : stored_) {
    throw_if_interrupted();
    if (table_.entries[id++].stays_on_host || !stored.values) continue;
    const int64_t value_bytes = storage_bytes(stored.storage, stored.rows * stored.cols);
    touch_pages(stored.values, value_bytes);
    touch_pages(stored.scales, stored_bytes(stored) - value_bytes);
    progress.update(done += stored_bytes(stored));
  }
}

}  // namespace longskim
