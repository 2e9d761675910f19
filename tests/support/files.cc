#include "support/files.h"

namespace longskim {

std::filesystem::path repository_root() { return LONGSKIM_ROOT; }

std::filesystem::path outside_data() { return repository_root().parent_path() / "shared/data"; }

}  // namespace longskim
