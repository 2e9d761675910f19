#include "rig.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/arithmetic.h"

namespace longskim {
namespace {

constexpr std::byte kPoison{0xFF};
constexpr int64_t kGapBytes = 12;
constexpr int64_t kAlignedGapBytes = 16;
constexpr int64_t kPoisonWidth = 128;
constexpr float kZeros[kPoisonWidth] = {};

}  // namespace

std::ostream& operator<<(std::ostream& out, const KernelSet& set) {
  std::string name = set.name;
  std::ranges::replace(name, '-', '_');
  return out << name << (set.precision == Precision::kFast ? "_fast" : "_exact");
}

Floats random_floats(Random& random, int64_t count, float spread) {
  Floats values(count);
  for (float& value : values) value = spread * random.centered();
  return values;
}

Floats rows_of(const Floats& values, int64_t cols, int64_t first, int64_t count) {
  return {values.begin() + first * cols, values.begin() + (first + count) * cols};
}

double length_of(std::span<const float> values) {
  double square = 0;
  for (const double value : values) square += value * value;
  return std::sqrt(square);
}

double longest_row(const Floats& values, int64_t cols) {
  double longest = 0;
  for (size_t first = 0; first < values.size(); first += cols) {
    longest = std::max(longest, length_of(std::span(values).subspan(first, cols)));
  }
  return longest;
}

testing::AssertionResult is_within(const Floats& found, const Floats& expected,
                                   const std::vector<double>& bounds) {
  LONGSKIM_CHECK(found.size() == expected.size() && found.size() == bounds.size());
  if (std::ranges::all_of(expected, [](float value) { return std::isnan(value); })) {
    return testing::AssertionFailure() << "there is no number to compare with";
  }
  for (size_t i = 0; i < found.size(); ++i) {
    const bool unwritten = std::isnan(found[i]) && std::isnan(expected[i]);
    if (unwritten || std::fabs(double{found[i]} - expected[i]) <= bounds[i]) continue;
    return testing::AssertionFailure() << fmt::format("value {} is {}, expected {} within {:.2g}",
                                                      i, found[i], expected[i], bounds[i]);
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult is_within(const Floats& found, const Floats& expected, double bound) {
  return is_within(found, expected, std::vector<double>(expected.size(), bound));
}

testing::AssertionResult has_same_bits(const Floats& found, const Floats& expected) {
  LONGSKIM_CHECK(found.size() == expected.size() && !found.empty());
  for (size_t i = 0; i < found.size(); ++i) {
    if (std::bit_cast<uint32_t>(found[i]) == std::bit_cast<uint32_t>(expected[i])) continue;
    return testing::AssertionFailure()
           << fmt::format("value {} is {}, expected {}", i, found[i], expected[i]);
  }
  return testing::AssertionSuccess();
}

Rig::Rig(const KernelSet& kernels, int threads)
    : backend_(make_backend(kernels.name, kernels.precision, threads, budget_)),
      on_gpu_(kernels.name == "cuda") {
  // A product packs its input into the workspace. With a pitch of 0, one row of NaN is any number.
  poison_ = {
      .weight = matrix({Storage::kF32, 1, kPoisonWidth, reinterpret_cast<const uint8_t*>(kZeros)}),
      .x = {memory(4 * kPoisonWidth), Element::kF32, 0, kPoisonWidth, 0},
      .out = {memory(4), Element::kF32, 0, 1, 0}};
}

Address Rig::memory(int64_t bytes) {
  const Address address = allocations_.emplace_back(backend_->allocate(bytes, "a test"))->address();
  backend_->upload(address, std::vector<std::byte>(bytes, kPoison));
  return address;
}

Tensor Rig::blank(int64_t rows, int64_t cols, Element element) {
  Tensor tensor = Tensor::dense(Address::kNull, element, rows, cols);
  const int64_t skew = aligned_ ? 0 : 4;
  tensor.pitch += aligned_ ? kAlignedGapBytes : kGapBytes;
  tensor.address = memory(skew + rows * tensor.pitch) + skew;
  return tensor;
}

Tensor Rig::filled(Element element, int64_t cols, std::span<const std::byte> bytes) {
  const Tensor tensor = blank(std::ssize(bytes) / 4 / cols, cols, element);
  std::vector<std::byte> spaced(tensor.rows * tensor.pitch, kPoison);
  for (int64_t row = 0; row < tensor.rows; ++row) {
    std::ranges::copy(bytes.subspan(row * 4 * cols, 4 * cols), &spaced[row * tensor.pitch]);
  }
  backend_->upload(tensor.address, spaced);
  return tensor;
}

Tensor Rig::tensor(const Floats& values, int64_t cols) {
  return filled(Element::kF32, cols, std::as_bytes(std::span(values)));
}

Tensor Rig::ids(const Ids& values, int64_t cols) {
  return filled(Element::kI32, cols, std::as_bytes(std::span(values)));
}

Weight Rig::matrix(const StoredMatrix& stored) {
  backend_->place(weights_, stored, WeightUse::kMatrix);
  return {weights_++, stored.rows, stored.cols};
}

Weight Rig::vector(const Floats& values, int64_t rows) {
  const int64_t cols = std::ssize(values) / rows;
  backend_->place(weights_,
                  {Storage::kF32, rows, cols, reinterpret_cast<const uint8_t*>(values.data())},
                  WeightUse::kVector);
  return {weights_++, rows, cols};
}

Batch Rig::batch(std::vector<ChunkInfo> chunks) {
  Ids chunk_of_row;
  for (int32_t index = 0; index < std::ssize(chunks); ++index) {
    chunks[index].first_row = std::ssize(chunk_of_row);
    chunk_of_row.insert(chunk_of_row.end(), chunks[index].rows, index);
  }
  const auto bytes = std::as_bytes(std::span(chunks));
  const Address address = memory(std::ssize(bytes));
  backend_->upload(address, bytes);
  return {Tensor::dense(address, Element::kByte, std::ssize(chunks), sizeof(ChunkInfo)),
          ids(chunk_of_row, 1)};
}

Address Rig::pages(const Log& last_log, int64_t rows) {
  std::vector<Address> pages(ceil_div(rows, last_log.rows_per_page));
  for (Address& page : pages) {
    page = memory(last_log.offset +
                  last_log.heads * last_log.rows_per_page * encoded_bytes(last_log.format));
  }
  return page_table(pages);
}

Address Rig::page_table(const std::vector<Address>& pages) {
  const auto bytes = std::as_bytes(std::span(pages));
  const Address table = memory(std::ssize(bytes));
  backend_->upload(table, bytes);
  return table;
}

void Rig::fill(Log log, Address page_table, const Floats& rows) {
  log.stride = 1;
  const Tensor x = tensor(rows, log.heads * log.format.width);
  run(ops::Append{batch({{.rows = x.rows, .page_table = page_table}}), x, log});
}

void Rig::run(const Op& op) {
  const int64_t bytes = backend_->workspace_bytes(op);
  if (on_gpu_) {
    backend_->reserve_workspace(bytes);
  } else if (bytes > 0) {
    poison_.x.rows = poison_.out.rows = ceil_div(bytes, 4 * kPoisonWidth);
    backend_->reserve_workspace(std::max(bytes, backend_->workspace_bytes(poison_)));
    backend_->submit(poison_);
  }
  backend_->submit(op);
}

void Rig::download(const Tensor& tensor, std::span<std::byte> bytes) {
  const int64_t row_bytes = tensor.row_bytes();
  std::vector<std::byte> spaced(tensor.rows * tensor.pitch);
  backend_->download(tensor.address, spaced);
  for (int64_t row = 0; row < tensor.rows; ++row) {
    const auto whole = std::span(spaced).subspan(row * tensor.pitch, tensor.pitch);
    std::ranges::copy(whole.first(row_bytes), &bytes[row * row_bytes]);
    const auto gap = whole.subspan(row_bytes);
    EXPECT_EQ(std::ranges::count(gap, kPoison), std::ssize(gap)) << "a write past row " << row;
  }
}

}  // namespace longskim
