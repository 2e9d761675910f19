// Folders and error checks that tests of every part need.
#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <string>

#include "base/error.h"
#include "base/temp_folder.h"

namespace longskim {

std::filesystem::path repository_root();

// Vendors' files and fixtures that may lie beside the checkout. Tests skip when they do not.
std::filesystem::path outside_data();

// Matches a callable that throws BadInput with every one of `parts` in its message.
template <class... Parts>
auto is_refused_with(const Parts&... parts) {
  return testing::ThrowsMessage<BadInput>(testing::AllOf(testing::HasSubstr(parts)...));
}

}  // namespace longskim
