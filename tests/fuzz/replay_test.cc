// Replays corpus/: the seeds that fuzzing starts from, and the inputs that once showed a fault.
#include "base/file.h"
#include "fuzz/targets.h"
#include "support/files.h"

namespace longskim::fuzz {
namespace {

class Corpus : public testing::TestWithParam<std::pair<const std::string_view, Target*>> {};

TEST_P(Corpus, OnlyTheInputsNamedBadAreRefused) {
  const auto& [name, target] = GetParam();
  int accepted = 0;
  for (const auto& file :
       std::filesystem::directory_iterator(repository_root() / "tests/fuzz/corpus" / name)) {
    std::string refusal;
    try {
      target(read_file(file, 1 << 20));
      ++accepted;
    } catch (const Error& error) {
      refusal = error.what();
    }
    EXPECT_EQ(!refusal.empty(), file.path().filename().string().starts_with("bad-"))
        << file.path() << ": " << refusal;
  }
  EXPECT_GT(accepted, 0);
}

INSTANTIATE_TEST_SUITE_P(, Corpus, testing::ValuesIn(kTargets),
                         [](const auto& test) { return std::string(test.param.first); });

}  // namespace
}  // namespace longskim::fuzz
