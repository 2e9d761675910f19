#pragma once

namespace longskim {

[[noreturn]] void abort_on_broken_invariant(const char* condition, const char* file, int line);

}  // namespace longskim

// For faults in longskim itself, never for input. Active in every build.
#define LONGSKIM_CHECK(condition) \
  ((condition) ? void() : ::longskim::abort_on_broken_invariant(#condition, __FILE__, __LINE__))
