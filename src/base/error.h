// The ways an operation fails. Each message names the cause and, where there is one, the remedy.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

#include "base/check.h"

namespace longskim {

// Fails one request or command. The process and its other work stay sound.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// A flag, file or request that the user can correct.
class BadInput : public Error {
  using Error::Error;
};

// A memory budget is spent. Whoever can give some of it up may do so, and try again.
class OutOfMemory : public BadInput {
  using BadInput::BadInput;
};

// A remote service gave no usable answer; the same call may work later.
class Unreachable : public Error {
  using Error::Error;
};

}  // namespace longskim
