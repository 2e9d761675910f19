// Runs the same ops on two back ends, and compares what they give.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>

#include "rig.h"

namespace longskim {

// Runs some ops on a rig, and returns the tensor that holds their result.
using Program = std::function<Tensor(Rig&)>;

template <class T = float>
std::vector<T> result_of(const KernelSet& kernels, int threads, const Program& program,
                         bool aligned = false) {
  Rig rig(kernels, threads);
  if (aligned) rig.align_rows();
  return rig.read<T>(program(rig));
}

// With rows off and on the alignment of vectors. Each value may be off by `absolute` plus
// `relative` times its size, but a second run must give the same bits.
inline testing::AssertionResult matches_reference(const KernelSet& kernels, double absolute,
                                                  double relative, const Program& program) {
  const Floats expected = result_of({"reference", kernels.precision}, 1, program);
  std::vector<double> bounds;
  for (const float value : expected) {
    if (!std::isfinite(value)) return testing::AssertionFailure() << "the reference gave " << value;
    bounds.push_back(absolute + relative * std::fabs(value));
  }
  const Floats aligned = result_of(kernels, 2, program, true);
  if (auto near = is_within(aligned, expected, bounds); !near) return near << ", aligned";
  if (auto near = is_within(result_of(kernels, 2, program), expected, bounds); !near) return near;
  return has_same_bits(result_of(kernels, 2, program, true), aligned) << ", run again";
}

inline testing::AssertionResult has_reference_bytes(const KernelSet& kernels,
                                                    const Program& program) {
  const auto expected = result_of<uint8_t>({"reference", kernels.precision}, 1, program);
  for (const bool aligned : {false, true}) {
    const auto found = result_of<uint8_t>(kernels, 2, program, aligned);
    const auto [wrong, right] = std::ranges::mismatch(found, expected);
    if (wrong == found.end()) continue;
    return testing::AssertionFailure() << "byte " << wrong - found.begin() << " is " << +*wrong
                                       << ", expected " << +*right << (aligned ? ", aligned" : "");
  }
  return testing::AssertionSuccess();
}

}  // namespace longskim
