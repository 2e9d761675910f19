// Names that come from the user, the hub or an index and end up in paths. Each is checked here.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace longskim::hub {

struct ModelName {
  std::string repository;  // "owner/name"
  std::string revision;    // a branch, a tag or a commit

  // "owner/name[@revision]"; nothing for any other text.
  static std::optional<ModelName> parse(std::string_view text);

  std::string text() const;  // as the user would write it
};

// Whether `path` names something strictly inside any folder that it is joined to.
bool is_inner_path(std::string_view path);

// Lower-case hex digits: 40 for a commit or git's hash of a file, 64 for a SHA-256.
bool is_sha1(std::string_view text);
bool is_sha256(std::string_view text);

bool is_gguf(std::string_view path);

// Text that a server wrote, made safe for a terminal and cut to a line or two.
std::string printable(std::string_view text);

}  // namespace longskim::hub
