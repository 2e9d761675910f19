#include "text/documents.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <map>
#include <set>

#include "base/file.h"
#include "base/interrupt.h"
#include "base/units.h"
#include "text/gitignore.h"
#include "text/text_file.h"
#include "text/utf8_stream.h"

namespace longskim {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStandardInputName = "standard input";
constexpr int64_t kHeadBytes = 8192;  // enough to tell nearly every binary file
constexpr size_t kNamesInWarning = 5;

// Appends to `bytes` until the input ends or `bytes` is longer than `size`.
void read_past(int descriptor, std::string_view name, int64_t size, std::string& bytes) {
  std::array<char, 1 << 14> block;
  while (std::ssize(bytes) <= size) {
    throw_if_interrupted();
    const ssize_t count = read(descriptor, block.data(), block.size());
    if (count == 0) return;
    if (count > 0) {
      bytes.append(block.data(), count);
    } else if (errno != EINTR) {
      throw BadInput("cannot read {}: {}", name, std::strerror(errno));
    }
  }
}

// File names are arbitrary bytes, and these reach a prompt and a terminal.
std::string display_name(const fs::path& path) {
  std::string_view bytes = path.native();
  if (bytes.starts_with("./")) bytes.remove_prefix(2);
  std::string name = valid_text(bytes);
  std::ranges::replace_if(
      name, [](uint8_t byte) { return byte < ' '; }, '?');
  return name;
}

class Collector {
 public:
  explicit Collector(int64_t max_bytes) : max_bytes_(max_bytes), bytes_left_(max_bytes) {}

  void add_named(const fs::path& path) {
    std::error_code left_to_open;
    if (path == "-") {
      add_stream(STDIN_FILENO, std::string(kStandardInputName), Binary::kRefuse);
    } else if (is_directory(path, left_to_open)) {
      add_named_folder(path);
    } else {
      const size_t before = result_.documents.size();
      add_file(path, Binary::kRefuse);
      if (result_.documents.size() > before && result_.documents.back().text.empty())
        result_.warnings.push_back(path.string() + " is empty");
    }
  }

  Documents finish() && {
    for (const auto& [cause, names] : skipped_) {
      const std::span shown(names.data(), std::min(names.size(), kNamesInWarning));
      const size_t others = names.size() - shown.size();
      result_.warnings.push_back(fmt::format("skipped as {}: {}{}", cause, fmt::join(shown, ", "),
                                             others ? fmt::format(" and {} more", others) : ""));
    }
    return std::move(result_);
  }

 private:
  enum class Binary { kRefuse, kSkip };

  void skip(std::string_view cause, const std::string& name) { skipped_[cause].push_back(name); }

  void add_named_folder(const fs::path& folder) {
    if (access(folder.c_str(), R_OK | X_OK) != 0) {
      throw BadInput("cannot open {}: {}", folder.string(), std::strerror(errno));
    }
    if (add_folder(folder, IgnoreRules::of_folder(folder))) return;
    throw BadInput(
        "{}: found no text file, expected at least one. If .gitignore leaves one out, name that "
        "file itself.",
        folder.string());
  }

  // This and the other add_ functions return whether they met any text.
  bool add_folder(const fs::path& folder, const IgnoreRules& rules) {
    bool met_text = false;
    for (const fs::directory_entry& entry : list(folder, rules)) {
      met_text |= add_entry(entry, rules);
    }
    return met_text;
  }

  static bool is_real_folder(const fs::directory_entry& entry) {
    return !entry.is_symlink() && entry.is_directory();
  }

  std::vector<fs::directory_entry> list(const fs::path& folder, const IgnoreRules& rules) {
    std::vector<fs::directory_entry> entries;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      throw_if_interrupted();
      if (rules.ignores(entry.path().filename(), is_real_folder(entry))) continue;
      if (++entries_listed_ > kMaxInputFiles) {
        throw BadInput(
            "{}: found more than {} files so far, which is the limit. Name a smaller folder, or "
            "list some in .gitignore.",
            folder.string(), kMaxInputFiles);
      }
      entries.push_back(entry);
    }
    std::sort(entries.begin(), entries.end());
    return entries;
  }

  bool add_entry(const fs::directory_entry& entry, const IgnoreRules& rules) {
    const fs::path& path = entry.path();
    const bool is_folder = is_real_folder(entry);
    if (access(path.c_str(), is_folder ? R_OK | X_OK : R_OK) != 0) {
      skip("unreadable", display_name(path));
      return false;
    }
    if (is_folder) return add_folder(path, rules.of_subfolder(path.filename()));
    if (entry.is_regular_file()) return add_file(path, Binary::kSkip);
    skip(entry.is_directory() ? "a link to a folder" : "a pipe, socket or device",
         display_name(path));
    return false;
  }

  bool add_file(const fs::path& path, Binary binary) {
    const File file(path, O_RDONLY);
    std::error_code nameless;  // a shell's <(command) is a pipe with no path of its own
    fs::path identity = canonical(path, nameless);
    if (!nameless && texts_read_.contains(identity)) return true;
    if (!add_stream(file.descriptor(), display_name(path), binary)) return false;
    texts_read_.insert(std::move(identity));
    return true;
  }

  // The head comes first, so that a huge binary file is neither read nor counted.
  bool add_stream(int descriptor, std::string name, Binary binary) {
    const auto decode = [&](std::string_view bytes) -> std::optional<DecodedText> {
      if (binary == Binary::kRefuse) return decode_text(bytes, name);
      std::optional<DecodedText> decoded = decode_if_text(bytes, name);
      if (!decoded) skip("binary", name);
      return decoded;
    };
    std::string bytes;
    read_past(descriptor, name, kHeadBytes, bytes);
    std::optional<DecodedText> decoded = decode(bytes);
    if (!decoded) return false;
    const bool has_more = std::ssize(bytes) > kHeadBytes;
    if (has_more) read_past(descriptor, name, bytes_left_, bytes);
    if (std::ssize(bytes) > bytes_left_) {
      throw BadInput(
          "{}: found more than {} of input so far, which is the limit. Name fewer or smaller "
          "files, or list some in .gitignore.",
          name, format_bytes(max_bytes_));
    }
    if (has_more) decoded = decode(bytes);
    if (!decoded) return false;

    bytes_left_ -= std::ssize(bytes);
    if (decoded->warning) result_.warnings.push_back(std::move(*decoded->warning));
    result_.documents.push_back({std::move(name), std::move(decoded->text)});
    return true;
  }

  int64_t max_bytes_;
  int64_t bytes_left_;
  int64_t entries_listed_ = 0;
  std::set<fs::path> texts_read_;                                 // canonical paths
  std::map<std::string_view, std::vector<std::string>> skipped_;  // names, by cause
  Documents result_;
};

}  // namespace

Documents read_documents(std::span<const std::string> paths, int64_t max_bytes) {
  Collector collector(max_bytes);
  for (const std::string& path : paths) collector.add_named(path);
  return std::move(collector).finish();
}

std::string read_standard_input(int64_t max_bytes) {
  std::string bytes;
  read_past(STDIN_FILENO, kStandardInputName, max_bytes, bytes);
  if (std::ssize(bytes) <= max_bytes) return bytes;
  throw BadInput("{}: found more than {}, which is the limit. Send it in parts.",
                 kStandardInputName, format_bytes(max_bytes));
}

std::string render_documents(std::span<const Document> documents, std::string_view question) {
  std::string message;
  for (const Document& document : documents) {
    const bool ends_line = document.text.empty() || document.text.ends_with('\n');
    message += fmt::format("<document name=\"{}\">\n{}{}</document>\n\n", document.name,
                           document.text, ends_line ? "" : "\n");
  }
  message += question;
  return message;
}

}  // namespace longskim
