// A file that a flag names for a command to write.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "base/error.h"
#include "base/file.h"

namespace longskim {

// The path to give write_file, if the flag was given. Call it before the work, which may be long or
// paid for: it throws BadInput for a place where no file can go.
inline std::optional<std::filesystem::path> output_file(std::string_view flag,
                                                        const std::optional<std::string>& name) {
  if (!name) return {};
  const std::filesystem::path path = *name;
  if (path.empty() || name->starts_with("--") || !is_directory(absolute(path).parent_path()) ||
      is_directory(path)) {
    throw BadInput("{}: found '{}', expected a file in a folder that exists", flag, *name);
  }
  return replaceable(path);
}

}  // namespace longskim
