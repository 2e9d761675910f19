// The two hashes by which the hub names a file's bytes.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/file.h"

namespace longskim::hub {

// The file's hash, of the same kind as `like`: SHA-256, or git's SHA-1 of a header and the bytes.
// `on_read` is told each block's size, and may throw to end the work.
std::string hash_file(const File& file, std::string_view like,
                      const std::function<void(int64_t)>& on_read);

std::string sha256(std::string_view bytes);

}  // namespace longskim::hub
