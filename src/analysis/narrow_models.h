// Small models whose heads are as wide as the released ones. Tiny presets have odd widths, which a
// GPU's tensor-core kernels leave to the plain ones.
#pragma once

#include "models/presets.h"

namespace longskim {

struct NarrowModel {
  const char* preset;
  const char* patch;  // on the preset's slice

  Config config() const { return preset_config(preset, PresetSize::kSlice).patched(patch); }
};

inline constexpr NarrowModel kNarrowModels[] = {
    {"qwen3", R"({"num_hidden_layers": 2, "hidden_size": 256, "intermediate_size": 512,
                  "num_attention_heads": 4, "num_key_value_heads": 2})"},
    {"deepseek-v4-flash", R"({"hidden_size": 256, "q_lora_rank": 128, "o_lora_rank": 32,
                              "index_topk": 64, "n_routed_experts": 16,
                              "moe_intermediate_size": 128})"},
    {"deepseek-v4.1-flash", R"({"text_config": {
        "num_hidden_layers": 2, "hidden_size": 256, "q_lora_rank": 128, "o_lora_rank": 32,
        "index_topk": 4, "candidate_topk_blocks": 5, "candidate_block_size": 2,
        "n_routed_experts": 16, "moe_intermediate_size": 128}})"},
    {"kimi-k2.6", R"({"text_config": {
        "num_hidden_layers": 1, "hidden_size": 256, "q_lora_rank": 128, "num_attention_heads": 8,
        "n_routed_experts": 16, "moe_intermediate_size": 256}})"},
    {"deepseek-v3.2", R"({"num_hidden_layers": 1, "hidden_size": 256, "q_lora_rank": 128,
                          "num_attention_heads": 64, "index_topk": 128, "n_routed_experts": 16,
                          "num_experts_per_tok": 4, "moe_intermediate_size": 128})"},
    {"kimi-k3.1-pro", R"({"text_config": {
        "hidden_size": 256, "q_lora_rank": 128, "num_attention_heads": 32,
        "linear_attn_config": {"num_heads": 2}, "dsa_config": {"index_topk": 128},
        "num_experts": 16, "num_experts_per_token": 4, "moe_intermediate_size": 128,
        "routed_expert_hidden_size": 128, "attn_res_block_size": 2}})"}};

}  // namespace longskim
