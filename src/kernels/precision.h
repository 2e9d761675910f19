#pragma once

namespace longskim {

enum class Precision {
  kExact,  // float32 activations and state
  kFast,   // bf16 or integer dot products where the processor has them, and narrow state
};

// As flags, JSON fields and stored state spell it.
constexpr const char* precision_name(Precision precision) {
  return precision == Precision::kFast ? "fast" : "exact";
}

}  // namespace longskim
