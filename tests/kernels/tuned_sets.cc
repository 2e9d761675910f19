#include "rig.h"

namespace longskim {
namespace {

std::vector<KernelSet> tuned_sets() {
  std::vector<KernelSet> sets;
  for (const std::string& name : available_kernels()) {
    if (name == "reference") continue;
    sets.push_back({name, Precision::kExact});
    sets.push_back({name, Precision::kFast});
  }
  return sets;
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(, Tuned, testing::ValuesIn(tuned_sets()),
                         testing::PrintToStringParamName());
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Tuned);

}  // namespace longskim
