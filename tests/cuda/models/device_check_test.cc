#include "analysis/device_check.h"

#include <gmock/gmock.h>

#include "cuda/on_gpu.h"
#include "engine/deferring_backend.h"

namespace longskim {
namespace {

TEST(DeviceCheck, PassesAndCoversEveryKindOfOp) {
  std::set<size_t> kinds;
  for (const Config& config : configs_for_checking()) {
    kinds.merge(check_ops(config, Precision::kFast, on_hardware() ? 140 : 5, [](Budget& budget) {
      return make_backend("cuda", Precision::kFast, 1, budget);
    }));
  }
  for (size_t kind = 0; kind < std::variant_size_v<Op>; ++kind) {
    EXPECT_TRUE(kinds.contains(kind)) << kind;
  }
}

class WrongScale final : public DeferringBackend {
 public:
  using DeferringBackend::DeferringBackend;

  void submit(const Op& op) override {
    Op changed = op;
    if (auto* attend = std::get_if<ops::Attend>(&changed)) attend->scale *= 2;
    DeferringBackend::submit(changed);
  }
};

TEST(DeviceCheck, NamesAnOpThatIsWrong) {
  const auto faulty = [](Budget& budget) {
    return std::make_unique<WrongScale>(make_backend("auto", Precision::kFast, 1, budget));
  };
  EXPECT_THAT([&] { check_ops(configs_for_checking()[2], Precision::kFast, 20, faulty); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("Attend differs")));
}

}  // namespace
}  // namespace longskim
