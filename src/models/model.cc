#include "models/model.h"

#include "models/families.h"

namespace longskim {
namespace {

struct Family {
  std::string_view model_type;
  std::unique_ptr<Model> (*make)(const Config& config, Precision precision, Drafts drafts);
  std::string_view fp8_block = "[128, 128]";
};

constexpr Family kFamilies[] = {
    {"llama", make_llama},
    {"qwen3", make_qwen3},
    {"deepseek_v3", make_deepseek_v3},
    {"deepseek_v32", make_deepseek_v3},
    {"glm_moe_dsa", make_deepseek_v3},
    {"deepseek_v4", make_deepseek_v4},
    {"deepseek_v41", make_deepseek_v41, "[32, 32]"},
    {"kimi_k25", make_deepseek_v3},
    {"kimi_linear", make_kimi},
    {"kimi_k3", make_kimi},
    {"kimi_k31", make_kimi},
    {"bailing_hybrid", make_ling},
};

// Which matrices are quantised is read from the checkpoint. This refuses the schemes whose bytes
// would look like ours and mean something else.
void check_quantization(const Config& config, const Family& family) {
  if (!config.has("quantization_config")) return;
  const Config scheme = config.section("quantization_config");
  scheme.require("quant_method", {R"("fp8")", R"("compressed-tensors")"});
  scheme.require("fmt", {R"("e4m3")"});
  scheme.require("weight_block_size", {family.fp8_block});
  scheme.require("format", {R"("mxfp4-pack-quantized")", R"("pack-quantized")"});
  if (scheme.text("format", "") != "pack-quantized") return;
  const Config groups = scheme.section("config_groups");
  if (groups.has("group_1")) groups.refuse("group_1", "no second scheme");
  const Config weights = groups.section("group_0").section("weights");
  weights.require("num_bits", {"4"});
  weights.require("type", {R"("int")"});
  weights.require("symmetric", {"true"});
  weights.require("strategy", {R"("group")"});
  weights.require("group_size", {"32"});
  weights.require("actorder", {"null"});
}

}  // namespace

Config text_config(const Config& config) {
  return config.has("text_config") ? config.section("text_config") : config;
}

Config with_top_k(const Config& config, int64_t top_k) {
  std::string patch = fmt::format(R"({{"index_topk": {}}})", top_k);
  const Config text = text_config(config);
  if (text.has("dsa_config")) {
    patch = R"({"dsa_config": )" + patch + "}";
  } else if (!text.has("index_topk")) {
    throw BadInput("--top-k: expected a model with sparse layers, which {} has not",
                   config.source());
  }
  return config.patched(config.has("text_config") ? R"({"text_config": )" + patch + "}" : patch);
}

std::unique_ptr<Model> make_model(const Config& config, Precision precision, Drafts drafts) {
  const std::string model_type = config.text("model_type", "");
  std::string known;
  for (const Family& family : kFamilies) {
    if (family.model_type == model_type) {
      check_quantization(config, family);
      check_quantization(text_config(config), family);
      return family.make(config, precision, drafts);
    }
    known += (known.empty() ? "one of " : ", ") + std::string(family.model_type);
  }
  config.refuse("model_type", known);
}

}  // namespace longskim
