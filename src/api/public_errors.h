// The library's callers see standard exceptions only.
#pragma once

#include <filesystem>

#include "base/error.h"

namespace longskim {

template <class Call>
auto with_public_errors(const Call& call) try {
  return call();
} catch (const BadInput& error) {
  throw std::invalid_argument(error.what());
} catch (const std::filesystem::filesystem_error& error) {
  throw std::invalid_argument(error.what());
}

}  // namespace longskim
