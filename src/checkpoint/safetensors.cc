#include "checkpoint/safetensors.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include <algorithm>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/floats.h"
#include "base/json.h"

namespace longskim {
namespace {

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // the format's own limit
constexpr int64_t kLengthBytes = 8;
constexpr int64_t kMaxElements = int64_t{1} << 56;

// Zero for a name that the format does not have.
int bits_of(const std::string& dtype) {
  static const std::map<std::string, int> kBits = {
      {"F4", 4},   {"F6_E2M3", 6},     {"F6_E3M2", 6},     {"BOOL", 8},    {"U8", 8},
      {"I8", 8},   {"F8_E4M3", 8},     {"F8_E5M2", 8},     {"F8_E8M0", 8}, {"U16", 16},
      {"I16", 16}, {"F8_E4M3FNUZ", 8}, {"F8_E5M2FNUZ", 8}, {"F16", 16},    {"BF16", 16},
      {"U32", 32}, {"I32", 32},        {"F32", 32},        {"U64", 64},    {"I64", 64},
      {"F64", 64}, {"C64", 64}};
  const auto found = kBits.find(dtype);
  return found == kBits.end() ? 0 : found->second;
}

// False unless `entry[key]` is a list of whole numbers of a sane size.
bool read_counts(const Json& entry, const char* key, std::vector<int64_t>& counts) {
  if (!entry.contains(key) || !entry[key].is_array()) return false;
  for (const Json& count : entry[key]) {
    if (!count.is_number_unsigned() || count.get<uint64_t>() > kMaxElements) return false;
    counts.push_back(count.get<int64_t>());
  }
  return true;
}

bool overflows(const Shape& shape) {
  double elements = 1;
  for (const int64_t size : shape) elements *= std::max<int64_t>(size, 1);
  return elements > kMaxElements;
}

struct Extent {
  int64_t begin;
  int64_t end;
  StoredTensor* tensor;
  const std::string* name;
};

}  // namespace

void refuse_gguf(const std::filesystem::path& path) {
  throw BadInput(
      "{} is GGUF, and longskim reads the safetensors release. Give that release's folder or hub "
      "name.",
      path.string());
}

std::string format_shape(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

int64_t TensorHeader::elements() const {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return count;
}

int64_t TensorHeader::bytes() const { return ceil_div(elements() * bits_of(dtype), 8); }

SafetensorsFile::SafetensorsFile(std::filesystem::path path)
    : path_(std::move(path)), mapping_(path_) {
  const std::span<const std::byte> bytes = mapping_.bytes();
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (text.starts_with("GGUF")) refuse_gguf(path_);
  if (text.starts_with("version https://git-lfs")) {
    throw BadInput("{}: found a Git LFS pointer, expected safetensors. Run `git lfs pull`.",
                   path_.string());
  }
  if (bytes.size() < kLengthBytes) {
    throw BadInput(
        "{}: found {} bytes, expected at least {}. The file is cut short: fetch it again.",
        path_.string(), bytes.size(), kLengthBytes);
  }
  const auto length = load_unaligned<uint64_t>(bytes.data());
  if (const uint64_t most = std::min<uint64_t>(kMaxHeaderBytes, bytes.size() - kLengthBytes);
      length > most) {
    throw BadInput(
        "{}: found a header length of {} bytes, expected at most {}. The file is corrupt, cut "
        "short or not safetensors: fetch it again.",
        path_.string(), length, most);
  }
  read_header(bytes.subspan(kLengthBytes, length), bytes.subspan(kLengthBytes + length));
}

void SafetensorsFile::read_header(std::span<const std::byte> text,
                                  std::span<const std::byte> data) {
  const auto corrupt = [&](const std::string& fault) {
    return BadInput("{}: {}. The header is corrupt: fetch the file again.", path_.string(), fault);
  };
  const Json header = parse_json({reinterpret_cast<const char*>(text.data()), text.size()},
                                 path_.string() + " (header)");
  if (!header.is_object()) throw corrupt("found " + excerpt(header) + ", expected an object");

  std::vector<Extent> extents;
  for (auto entry = header.begin(); entry != header.end(); ++entry) {
    const std::string& name = entry.key();
    if (name == "__metadata__") continue;
    StoredTensor& tensor = tensors_[name];
    tensor.file = &path_;
    if (entry->contains("dtype") && (*entry)["dtype"].is_string()) tensor.dtype = (*entry)["dtype"];
    std::vector<int64_t> offsets;
    if (bits_of(tensor.dtype) == 0 || !read_counts(*entry, "shape", tensor.shape) ||
        overflows(tensor.shape) || !read_counts(*entry, "data_offsets", offsets) ||
        offsets.size() != 2) {
      throw corrupt(fmt::format("{} is {}, expected a known dtype, a shape and two data_offsets",
                                name, excerpt(*entry)));
    }
    if (offsets[1] - offsets[0] != tensor.bytes()) {
      throw corrupt(fmt::format("{} spans {} bytes, expected {} for {} {}", name,
                                offsets[1] - offsets[0], tensor.bytes(), tensor.dtype,
                                format_shape(tensor.shape)));
    }
    extents.push_back({offsets[0], offsets[1], &tensor, &name});
  }

  std::ranges::sort(extents, {}, [](const Extent& e) { return std::pair(e.begin, e.end); });
  int64_t covered = 0;
  for (const Extent& extent : extents) {
    if (extent.begin != covered) {
      throw corrupt(fmt::format("{} starts at data offset {}, expected {}", *extent.name,
                                extent.begin, covered));
    }
    covered = extent.end;
  }
  if (const int64_t excess = std::ssize(data) - covered; excess != 0) {
    const int64_t size = std::ssize(mapping_.bytes());
    throw BadInput("{}: found {} bytes, expected {} ({} too {}). Fetch the file again.",
                   path_.string(), size, size - excess, std::abs(excess),
                   excess < 0 ? "few" : "many");
  }
  for (const Extent& extent : extents) {
    extent.tensor->data = reinterpret_cast<const uint8_t*>(data.data()) + extent.begin;
  }
}

SafetensorsWriter::SafetensorsWriter(const std::filesystem::path& path,
                                     const std::vector<NamedTensorHeader>& tensors)
    : path_(replaceable(path)),
      draft_(path_.string() + ".incomplete", O_WRONLY | O_CREAT | O_TRUNC) {
  Json header = {{"__metadata__", {{"format", "pt"}}}};
  for (const NamedTensorHeader& tensor : tensors) {
    header[tensor.name] = {{"dtype", tensor.dtype},
                           {"shape", tensor.shape},
                           {"data_offsets", {total_, total_ + tensor.bytes()}}};
    total_ += tensor.bytes();
  }
  std::string text = std::string(kLengthBytes, '\0') + header.dump();
  text.resize(round_up(std::ssize(text), 8), ' ');  // as the format's own writer pads
  store_unaligned<uint64_t>(text.data(), text.size() - kLengthBytes);
  total_ += std::ssize(text);
  append(std::as_bytes(std::span(text)));
}

SafetensorsWriter::~SafetensorsWriter() { unlink(draft_.path().c_str()); }

void SafetensorsWriter::append(std::span<const std::byte> bytes) {
  draft_.write_at(written_, {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  written_ += std::ssize(bytes);
}

void SafetensorsWriter::leave_rest_as_hole() {
  if (ftruncate(draft_.descriptor(), total_) != 0) draft_.fail("write");
  written_ = total_;
}

void SafetensorsWriter::finish() {
  LONGSKIM_CHECK(written_ == total_);
  draft_.settle();
  std::filesystem::rename(draft_.path(), path_);
}

}  // namespace longskim
