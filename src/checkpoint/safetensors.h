// One safetensors file: mapped in place for reading, or written tensor by tensor.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/watched_file.h"

namespace longskim {

[[noreturn]] void refuse_gguf(const std::filesystem::path& path);

using Shape = std::vector<int64_t>;

std::string format_shape(const Shape& shape);

struct TensorHeader {
  std::string dtype;  // as the format spells it: "BF16", "F8_E4M3"
  Shape shape;

  int64_t elements() const;
  int64_t bytes() const;
};

struct StoredTensor : TensorHeader {
  const uint8_t* data = nullptr;  // at any alignment; lives as long as the file's mapping
  const std::filesystem::path* file = nullptr;
};

class SafetensorsFile {
 public:
  // Checks that the header is sound and that its tensors cover the data exactly. Reads no tensor.
  explicit SafetensorsFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  const std::map<std::string, StoredTensor>& tensors() const { return tensors_; }

  // To be checked after tensors have been read.
  const WatchedFile& contents() const { return mapping_; }

 private:
  void read_header(std::span<const std::byte> text, std::span<const std::byte> data);

  std::filesystem::path path_;
  WatchedFile mapping_;
  std::map<std::string, StoredTensor> tensors_;
};

struct NamedTensorHeader : TensorHeader {
  std::string name;
};

// The file appears under its name only when finish() is reached.
class SafetensorsWriter {
 public:
  SafetensorsWriter(const std::filesystem::path& path,
                    const std::vector<NamedTensorHeader>& tensors);
  ~SafetensorsWriter();

  // The tensors' bytes, in the order given, in pieces of any size.
  void append(std::span<const std::byte> bytes);
  void leave_rest_as_hole();
  void finish();

 private:
  std::filesystem::path path_;
  File draft_;
  int64_t written_ = 0;
  int64_t total_ = 0;
};

}  // namespace longskim
