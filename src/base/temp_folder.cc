#include "base/temp_folder.h"

#include <cstdlib>
#include <cstring>

#include "base/error.h"

namespace longskim {

TempFolder::TempFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "longskim-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) {
    throw Error("cannot make {}: {}. Set TMPDIR to a folder that can be written.", pattern,
                std::strerror(errno));
  }
  path_ = pattern;
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace longskim
