#include "base/check.h"

#include <fmt/core.h>

#include <cstdio>
#include <cstdlib>

namespace longskim {

void abort_on_broken_invariant(const char* condition, const char* file, int line) {
  fmt::print(stderr, "longskim: internal error at {}:{}: expected {}. Please report this.\n", file,
             line, condition);
  std::abort();
}

}  // namespace longskim
