// Runs single ops through the Backend interface, on memory that shows any stray read or write.
#pragma once

#include <gtest/gtest.h>

#include <ostream>
#include <string>
#include <vector>

#include "base/random.h"
#include "kernels/backend.h"

namespace longskim {

using Floats = std::vector<float>;
using Ids = std::vector<int32_t>;

// The rounding that a float32 result may gather, as a share of the size of its inputs.
inline constexpr double kRounding = 1e-6;

Floats random_floats(Random& random, int64_t count, float spread = 1);
Floats rows_of(const Floats& values, int64_t cols, int64_t first, int64_t count);
double length_of(std::span<const float> values);
double longest_row(const Floats& values, int64_t cols);

// NaN matches NaN, so what one side leaves unwritten the other must too.
testing::AssertionResult is_within(const Floats& found, const Floats& expected,
                                   const std::vector<double>& bounds);
testing::AssertionResult is_within(const Floats& found, const Floats& expected, double bound);
testing::AssertionResult has_same_bits(const Floats& found, const Floats& expected);

struct KernelSet {
  std::string name;
  Precision precision;
};

std::ostream& operator<<(std::ostream& out, const KernelSet& set);

// Runs for each tuned set that this processor has, in both precisions.
class Tuned : public testing::TestWithParam<KernelSet> {
 protected:
  static KernelSet reference() { return {"reference", GetParam().precision}; }

  Random random_{1};
};

class Rig {
 public:
  explicit Rig(const KernelSet& kernels, int threads = 1);

  // Every byte is 0xFF, which is NaN in every format that has one.
  Address memory(int64_t bytes);

  // Rows are off every vector's alignment, with a gap after each that read() checks.
  Tensor blank(int64_t rows, int64_t cols, Element element = Element::kF32);
  Tensor tensor(const Floats& values, int64_t cols);
  Tensor ids(const Ids& values, int64_t cols);

  // From now on, rows of whole vectors are aligned, as they are in a model of real widths.
  void align_rows() { aligned_ = true; }

  Weight matrix(const StoredMatrix& stored);
  Weight vector(const Floats& values, int64_t rows = 1);

  // Gives each chunk its first_row.
  Batch batch(std::vector<ChunkInfo> chunks);

  // A page table, over fresh pages that hold `rows` rows of logs as large as `last_log`.
  Address pages(const Log& last_log, int64_t rows);
  Address page_table(const std::vector<Address>& pages);
  void fill(Log log, Address page_table, const Floats& rows);

  // On the CPU, the workspace is full of NaN when the op starts.
  void run(const Op& op);

  template <class T = float>
  std::vector<T> read(const Tensor& tensor) {
    std::vector<T> values(tensor.rows * tensor.row_bytes() / sizeof(T));
    download(tensor, std::as_writable_bytes(std::span(values)));
    return values;
  }

  Backend& backend() { return *backend_; }

 private:
  Tensor filled(Element element, int64_t cols, std::span<const std::byte> bytes);
  void download(const Tensor& tensor, std::span<std::byte> bytes);

  Budget budget_{int64_t{1} << 30};
  std::unique_ptr<Backend> backend_;
  const bool on_gpu_;
  bool aligned_ = false;
  std::vector<std::unique_ptr<Allocation>> allocations_;
  int32_t weights_ = 0;
  ops::Matmul poison_;
};

}  // namespace longskim
