#pragma once

namespace longskim {

// A function of a gate g and a value u, where σ is the logistic function.
struct Activation {
  enum class Kind {
    kSigmoid,  // σ(g) · u
    kSilu,     // g σ(g) · u, after g is capped at gate_limit and u at ±value_limit
    kSitu,     // cap(g, gate_limit) σ(g) · cap(u, value_limit), where cap(x, c) = c tanh(x / c)
  };

  Kind kind = Kind::kSilu;
  float gate_limit = __builtin_inff();
  float value_limit = __builtin_inff();

  bool operator==(const Activation&) const = default;
};

}  // namespace longskim
