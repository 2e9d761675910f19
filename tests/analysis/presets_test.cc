#include "models/presets.h"

#include <fmt/format.h>

#include <fstream>
#include <map>
#include <regex>
#include <set>

#include "analysis/released_tensors.h"
#include "analysis/synth.h"
#include "checkpoint/checkpoint.h"
#include "models/model.h"
#include "models/ngram_hashing.h"
#include "support/files.h"

namespace longskim {
namespace {

std::unique_ptr<Model> preset_model(const std::string& name, PresetSize size) {
  return make_model(preset_config(name, size), Precision::kFast);
}

int64_t released_bytes(const TensorEntry& entry) {
  int64_t bytes = 0;
  for (const NamedTensorHeader& tensor : released_tensors(entry)) bytes += tensor.bytes();
  return bytes;
}

int64_t released_bytes(const Model& model) {
  int64_t bytes = 0;
  for (const TensorEntry& entry : model.tensors().entries) bytes += released_bytes(entry);
  return bytes;
}

// Index keys scored for each token of depth, over the bytes of layers' weights that a token reads.
double keys_per_weight_byte(const Model& model, int active_experts) {
  double bytes = 0;
  for (const TensorEntry& entry : model.tensors().entries) {
    const size_t expert = entry.name.find(".experts.");
    const bool idle =
        expert != std::string::npos && std::stoi(entry.name.substr(expert + 9)) >= active_experts;
    if (entry.name.find("layers.") != std::string::npos && !idle && !entry.stays_on_host)
      bytes += released_bytes(entry);
  }
  double keys = 0;
  for (const Log& log : model.state().logs()) {
    const RowEncoding encoding = log.format.encoding;
    if (encoding == RowEncoding::kInt8 || encoding == RowEncoding::kFp4) keys += 1.0 / log.stride;
  }
  return keys / bytes;
}

TEST(Presets, AddUpToThePublishedSizes) {
  constexpr int64_t kVision = 894'717'952;
  EXPECT_EQ(released_bytes(*preset_model("kimi-linear", PresetSize::kFull)), 98'245'528'576);
  EXPECT_EQ(released_bytes(*preset_model("kimi-k3", PresetSize::kFull)) + kVision,
            1'560'860'324'864);
  EXPECT_EQ(released_bytes(*preset_model("kimi-k3.1-pro", PresetSize::kFull)) + kVision,
            1'561'217'377'280);
  EXPECT_EQ(released_bytes(*preset_model("kimi-k2.6", PresetSize::kFull)), 594'205'904'896);
}

TEST(Presets, StateHasTheVendorsWidths) {
  const auto bytes_per_token = [](const char* name) {
    const auto model = preset_model(name, PresetSize::kFull);
    double bytes = 0;
    for (const Log& log : model->state().logs())
      bytes += 1.0 * encoded_bytes(log.format) / log.stride;
    return std::lround(bytes);
  };
  EXPECT_EQ(bytes_per_token("deepseek-v4-flash"), 3509);
  EXPECT_EQ(bytes_per_token("deepseek-v4-pro"), 5024);
  EXPECT_EQ(bytes_per_token("deepseek-v4.1-flash"), 890);
  EXPECT_EQ(bytes_per_token("kimi-k3"), 27'648);
  EXPECT_EQ(preset_model("kimi-k3", PresetSize::kFull)->state().carry_bytes() >> 20, 443);
  EXPECT_EQ(preset_model("deepseek-v4-flash", PresetSize::kFull)->state().carry_bytes() >> 20, 17);
}

TEST(Presets, DeclareWhatTheReleasedConfigsDo) {
  if (!exists(outside_data())) GTEST_SKIP() << "no released configs beside the checkout";
  for (const std::string name :
       {"deepseek-v4-flash", "deepseek-v4-pro", "kimi-linear", "kimi-k3", "kimi-k3.1-pro",
        "deepseek-v3.2", "glm-5.2", "deepseek-v4.1-flash", "kimi-k2.6"}) {
    std::string folder = name;
    if (name != "glm-5.2") std::erase(folder, '.');
    const auto released =
        make_model(read_model_config(outside_data() / "models" / folder), Precision::kFast);
    const auto preset = preset_model(name, PresetSize::kFull);
    EXPECT_TRUE(std::ranges::equal(released->tensors().entries, preset->tensors().entries,
                                   [](const TensorEntry& a, const TensorEntry& b) {
                                     return a.name == b.name && a.shape == b.shape &&
                                            a.release == b.release && a.computed == b.computed &&
                                            a.computed_integers == b.computed_integers;
                                   }))
        << name;
    EXPECT_EQ(released->state().page_bytes(), preset->state().page_bytes()) << name;
    EXPECT_EQ(released->state().carry_bytes(), preset->state().carry_bytes()) << name;
    EXPECT_EQ(released->context_limit(), preset->context_limit()) << name;
  }
}

TEST(Presets, TheNgramHashesHaveThePublishedConstants) {
  EXPECT_THAT(hash_multipliers(14, 99092, 4),
              testing::ElementsAre(67716810739261, 51510806800915, 30921347202721, 82619226485591));
  EXPECT_EQ(prime_from(16'000'000), 16'000'057);
}

TEST(Presets, SlicesFitAndSearchAsMuchAsTheWholeModel) {
  for (const std::string& name : preset_names()) {
    EXPECT_LT(released_bytes(*preset_model(name, PresetSize::kSlice)), 16'000'000'000) << name;
  }
  const std::map<std::string, int> active = {{"deepseek-v4-flash", 6},   {"deepseek-v4-pro", 6},
                                             {"kimi-k3.1-pro", 16},      {"deepseek-v3.2", 8},
                                             {"deepseek-v4.1-flash", 6}, {"glm-5.2", 8}};
  for (const auto& [name, experts] : active) {
    EXPECT_NEAR(keys_per_weight_byte(*preset_model(name, PresetSize::kSlice), experts) /
                    keys_per_weight_byte(*preset_model(name, PresetSize::kFull), experts),
                1, 0.1)
        << name;
  }
}

// This revision differs from the preset in its draft layers.
TEST(Releases, TheLaterV4FlashHasTheListedTensors) {
  const std::filesystem::path release = outside_data() / "models/deepseek-v4-flash-0731";
  if (!exists(release)) GTEST_SKIP() << "there is no description of the release in " << release;
  const auto pattern = [](const std::string& name) {
    static const std::regex kIndex(R"(\.(\d+|\{\w+\})(?=\.))");
    return std::regex_replace(name, kIndex, ".#");
  };
  std::set<std::string> listed;
  std::ifstream table(release / "tensors.tsv");
  for (std::string name, dtype, shape, rest; table >> name >> dtype >> shape;) {
    std::getline(table, rest);
    if (name.starts_with("mtp.") && name.find("confidence_head") == std::string::npos) {
      listed.insert(fmt::format("{} {} {}", pattern(name), dtype, shape));
    }
  }
  std::set<std::string> declared;
  const auto model = make_model(read_model_config(release), Precision::kFast, Drafts::kWith);
  for (const TensorEntry& entry : model->tensors().entries) {
    if (!entry.name.starts_with("mtp.")) continue;
    for (const NamedTensorHeader& t : released_tensors(entry)) {
      declared.insert(fmt::format("{} {} {}", pattern(t.name), t.dtype, fmt::join(t.shape, "x")));
    }
  }
  EXPECT_THAT(declared, testing::ContainerEq(listed));
}

TEST(Synth, ShardsHoldTheSameTensorsAsOneFile) {
  const TempFolder folder;
  const Config config = preset_config("deepseek-v4-flash", PresetSize::kTiny);
  synthesize(config, 1, folder / "one");
  synthesize(config, 1, folder / "many", /*shard_bytes=*/400'000);
  ASSERT_TRUE(exists(folder / "many" / kShardIndexName));
  const Checkpoint one(folder / "one");
  const Checkpoint many(folder / "many");
  ASSERT_EQ(one.tensors().size(), many.tensors().size());
  for (const auto& [name, tensor] : one.tensors()) {
    EXPECT_TRUE(std::equal(tensor->data, tensor->data + tensor->bytes(), many.find(name)->data))
        << name;
  }
}

}  // namespace
}  // namespace longskim
