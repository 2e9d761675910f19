// Each preset is a released config, reduced to the keys that matter, and the changes that make its
// smaller sizes. Tiny sizes are odd on purpose: few are multiples of a vector or a tile.
#include "models/presets.h"

#include <fmt/format.h>

#include "base/error.h"
#include "text/byte_tokenizer.h"

namespace longskim {
namespace {

Config sized(const Config& full, PresetSize size, std::string_view slice, std::string_view tiny) {
  if (size == PresetSize::kFull) return full;
  return full.patched(size == PresetSize::kSlice ? slice : tiny);
}

// As a release whose text model is one part.
Config wrapped(const char* model_type, const Config& text) {
  return Config::parse(
      fmt::format(R"({{"model_type": "{}", "text_config": {}}})", model_type, text.dump()),
      "preset");
}

// The image encoder of such a release, for the size of its download.
std::string_view vision_config(std::string_view model_type) {
  if (model_type == "deepseek_v41") {
    return R"({"model_type": "deepseek_v41_vision", "num_hidden_layers": 32, "hidden_size": 1024,
               "intermediate_size": 2816, "downsample_ratio": 3})";
  }
  if (model_type == "kimi_k25") {
    return R"({"vt_num_hidden_layers": 27, "vt_hidden_size": 1152, "vt_intermediate_size": 4304})";
  }
  if (!model_type.starts_with("kimi_k3")) return "null";
  return R"({"vt_num_hidden_layers": 27, "vt_hidden_size": 1024, "vt_intermediate_size": 4096,
             "qkv_hidden_size": 1536})";
}

// Llama 3.2 1B.
Config llama(PresetSize size) {
  const Config full = Config::parse(R"({
    "model_type": "llama", "architectures": ["LlamaForCausalLM"], "torch_dtype": "bfloat16",
    "vocab_size": 128256, "hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16,
    "num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 64, "rms_norm_eps": 1e-5,
    "max_position_embeddings": 131072, "tie_word_embeddings": true, "rope_theta": 500000,
    "rope_scaling": {"rope_type": "llama3", "factor": 32.0, "high_freq_factor": 4.0,
                     "low_freq_factor": 1.0, "original_max_position_embeddings": 8192}})",
                                    "preset");
  return sized(full, size, R"({"num_hidden_layers": 8})", R"({
    "torch_dtype": "float16", "hidden_size": 108, "intermediate_size": 810, "num_hidden_layers": 3,
    "num_attention_heads": 6, "num_key_value_heads": 2, "head_dim": 18,
    "rope_scaling": {"original_max_position_embeddings": 256}})");
}

// Qwen3 0.6B.
Config qwen3(PresetSize size) {
  const Config full = Config::parse(R"({
    "model_type": "qwen3", "architectures": ["Qwen3ForCausalLM"], "torch_dtype": "bfloat16",
    "vocab_size": 151936, "hidden_size": 1024, "intermediate_size": 3072, "num_hidden_layers": 28,
    "num_attention_heads": 16, "num_key_value_heads": 8, "head_dim": 128, "rms_norm_eps": 1e-6,
    "max_position_embeddings": 40960, "tie_word_embeddings": true, "rope_theta": 1000000})",
                                    "preset");
  return sized(full, size, "{}", R"({
    "hidden_size": 128, "intermediate_size": 320, "num_hidden_layers": 3, "num_attention_heads": 4,
    "num_key_value_heads": 2, "head_dim": 48, "tie_word_embeddings": false})");
}

Config deepseek_v32(PresetSize size) {
  const Config full = Config::parse(R"({
    "model_type": "deepseek_v32", "architectures": ["DeepseekV32ForCausalLM"],
    "vocab_size": 129280, "hidden_size": 7168, "num_hidden_layers": 61, "rms_norm_eps": 1e-6,
    "max_position_embeddings": 163840, "num_attention_heads": 128, "q_lora_rank": 1536,
    "kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128,
    "index_n_heads": 64, "index_head_dim": 128, "index_topk": 2048, "rope_theta": 10000,
    "rope_scaling": {"type": "yarn", "factor": 40, "original_max_position_embeddings": 4096,
                     "beta_fast": 32, "beta_slow": 1, "mscale": 1.0, "mscale_all_dim": 1.0},
    "first_k_dense_replace": 3, "intermediate_size": 18432, "n_routed_experts": 256,
    "num_experts_per_tok": 8, "n_group": 8, "topk_group": 4, "n_shared_experts": 1,
    "moe_intermediate_size": 2048, "routed_scaling_factor": 2.5, "norm_topk_prob": true,
    "num_nextn_predict_layers": 1,
    "quantization_config": {"quant_method": "fp8", "fmt": "e4m3", "scale_fmt": "ue8m0",
                            "activation_scheme": "dynamic", "weight_block_size": [128, 128]}})",
                                    "preset");
  return sized(full, size,
               R"({"num_hidden_layers": 2, "first_k_dense_replace": 0, "n_routed_experts": 64})",
               R"({
    "hidden_size": 136, "num_hidden_layers": 2, "num_attention_heads": 3, "q_lora_rank": 56,
    "kv_lora_rank": 44, "qk_nope_head_dim": 24, "qk_rope_head_dim": 12, "v_head_dim": 28,
    "index_n_heads": 6, "index_head_dim": 20, "index_topk": 48,
    "rope_scaling": {"original_max_position_embeddings": 256}, "first_k_dense_replace": 1,
    "intermediate_size": 200, "n_routed_experts": 12, "num_experts_per_tok": 3, "n_group": 4,
    "topk_group": 2, "moe_intermediate_size": 72})");
}

Config glm_52(PresetSize size) {
  const Config config = deepseek_v32(size).patched(R"({
    "model_type": "glm_moe_dsa", "architectures": ["GlmMoeDsaForCausalLM"], "rms_norm_eps": 1e-5,
    "max_position_embeddings": 1048576, "rope_theta": null, "rope_scaling": null,
    "rope_parameters": {"rope_type": "default", "rope_theta": 8000000},
    "indexer_rope_interleave": true, "n_group": 1, "topk_group": 1, "quantization_config": null})");
  if (size == PresetSize::kTiny) {
    return config.patched(R"({"num_hidden_layers": 4, "index_topk_pattern": "FFSS",
                              "moe_intermediate_size": 32})");
  }
  return config
      .patched(R"({
        "vocab_size": 154880, "hidden_size": 6144, "num_attention_heads": 64, "q_lora_rank": 2048,
        "qk_nope_head_dim": 192, "v_head_dim": 256, "index_n_heads": 32,
        "index_skip_topk_offset": 3, "index_topk_freq": 4, "intermediate_size": 12288})")
      .patched(size == PresetSize::kFull ? R"({"num_hidden_layers": 78})" : R"({
        "num_hidden_layers": 4, "index_topk_pattern": "FSSS", "n_routed_experts": 32})");
}

Config kimi_k26(PresetSize size) {
  const Config text = deepseek_v32(size).patched(R"({
    "model_type": "kimi_k2", "architectures": null, "rms_norm_eps": 1e-5,
    "max_position_embeddings": 262144, "rope_theta": 50000, "rope_scaling": {"factor": 64},
    "index_n_heads": null, "index_head_dim": null, "index_topk": null, "n_group": 1,
    "topk_group": 1, "routed_scaling_factor": 2.827, "num_nextn_predict_layers": 0,
    "quantization_config": {
      "quant_method": "compressed-tensors", "format": "pack-quantized", "fmt": null,
      "scale_fmt": null, "activation_scheme": null, "weight_block_size": null,
      "config_groups": {"group_0": {"weights": {
        "num_bits": 4, "type": "int", "symmetric": true, "strategy": "group", "group_size": 32}}}}})");
  return wrapped("kimi_k25",
                 text.patched(size == PresetSize::kFull    ? R"({
    "vocab_size": 163840, "num_attention_heads": 64, "first_k_dense_replace": 1,
    "n_routed_experts": 384})"
                              : size == PresetSize::kSlice ? R"({"num_attention_heads": 64})"
                                                           : R"({
    "hidden_size": 160, "moe_intermediate_size": 96})"));
}

// After the first two layers, 4 and 128 take turns.
std::string compress_ratios(int first_two, int layers) {
  std::vector<int> ratios(2, first_two);
  while (std::ssize(ratios) < layers) ratios.push_back(ratios.size() % 2 == 0 ? 4 : 128);
  return fmt::format(R"({{"num_hidden_layers": {}, "compress_ratios": [{}]}})", layers,
                     fmt::join(ratios, ", "));
}

Config deepseek_v4_flash(PresetSize size) {
  const Config full = Config::parse(R"({
    "model_type": "deepseek_v4", "architectures": ["DeepseekV4ForCausalLM"],
    "vocab_size": 129280, "hidden_size": 4096, "rms_norm_eps": 1e-6,
    "max_position_embeddings": 1048576, "hc_mult": 4, "hc_sinkhorn_iters": 20, "hc_eps": 1e-6,
    "num_attention_heads": 64, "num_key_value_heads": 1, "head_dim": 512, "qk_rope_head_dim": 64,
    "q_lora_rank": 1024, "o_groups": 8, "o_lora_rank": 1024, "sliding_window": 128,
    "index_n_heads": 64, "index_head_dim": 128, "index_topk": 512,
    "rope_theta": 10000, "compress_rope_theta": 160000,
    "rope_scaling": {"type": "yarn", "factor": 16, "original_max_position_embeddings": 65536,
                     "beta_fast": 32, "beta_slow": 1},
    "n_routed_experts": 256, "num_experts_per_tok": 6, "n_shared_experts": 1, "num_hash_layers": 3,
    "moe_intermediate_size": 2048, "routed_scaling_factor": 1.5, "scoring_func": "sqrtsoftplus",
    "swiglu_limit": 10.0, "expert_dtype": "fp4", "num_nextn_predict_layers": 1,
    "quantization_config": {"quant_method": "fp8", "fmt": "e4m3", "scale_fmt": "ue8m0",
                            "activation_scheme": "dynamic", "weight_block_size": [128, 128]}})",
                                    "preset");
  return sized(full.patched(compress_ratios(0, 43)), size,
               R"({"num_hidden_layers": 2, "compress_ratios": [4, 128], "num_hash_layers": 1})",
               R"({
    "hidden_size": 160, "num_hidden_layers": 3, "compress_ratios": [0, 4, 128],
    "num_attention_heads": 4, "head_dim": 88, "qk_rope_head_dim": 16, "q_lora_rank": 72,
    "o_groups": 2, "o_lora_rank": 72, "sliding_window": 40, "index_n_heads": 8,
    "index_head_dim": 32, "index_topk": 24, "n_routed_experts": 12, "num_experts_per_tok": 3,
    "num_hash_layers": 1, "moe_intermediate_size": 96, "swiglu_limit": 2.0})");
}

Config deepseek_v4_pro(PresetSize size) {
  const Config full = deepseek_v4_flash(PresetSize::kFull).patched(R"({
    "hidden_size": 7168, "num_attention_heads": 128, "q_lora_rank": 1536, "o_groups": 16,
    "index_topk": 1024, "n_routed_experts": 384, "moe_intermediate_size": 3072,
    "routed_scaling_factor": 2.5})");
  if (size == PresetSize::kTiny) {
    return deepseek_v4_flash(size).patched(R"({
      "hidden_size": 128, "num_hidden_layers": 4, "compress_ratios": [128, 4, 128, 4],
      "index_n_heads": 4, "index_topk": 32, "sliding_window": 136, "routed_scaling_factor": 2.5,
      "dspark_block_size": 5, "dspark_noise_token_id": 319, "dspark_target_layer_ids": [2, 3],
      "dspark_markov_rank": 24})");
  }
  return sized(full.patched(compress_ratios(128, 61)), size, R"({
    "num_hidden_layers": 2, "compress_ratios": [4, 128], "num_hash_layers": 1,
    "n_routed_experts": 96})",
               "");
}

Config deepseek_v41_flash(PresetSize size) {
  const Config full = deepseek_v4_flash(PresetSize::kFull).patched(R"({
    "model_type": "deepseek_v41_text", "architectures": null, "quantization_config": null,
    "expert_dtype": null, "num_hash_layers": null, "hidden_size": 5120, "num_hidden_layers": 40,
    "rms_norm_eps": 1e-20, "q_lora_rank": 1280, "index_n_heads": 32, "n_routed_experts": 384,
    "moe_intermediate_size": 2304,
    "compress_ratios": [0, 0, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2,
                        1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1],
    "kv_source_layer_ids": [2, 8, 14, 20], "index_source_layer_ids": [2, 8, 14, 20, 24, 28, 32, 36],
    "candidate_source_layer_id": 20, "candidate_topk_blocks": 2048, "candidate_block_size": 8,
    "engram_layer_ids": [1, 14], "engram_num_embeddings": [384006168, 384016682],
    "engram_max_ngram_size": 4, "engram_vocab_size": 16000000, "engram_n_heads": 8,
    "engram_head_dim": 256, "engram_pad_token_id": 2, "engram_compressed_vocab_size": 99092,
    "num_nextn_predict_layers": 3, "dspark_block_size": 5, "dspark_noise_token_id": 128799,
    "dspark_target_layer_ids": [37, 38, 39], "dspark_markov_rank": 256,
    "dspark_n_routed_experts": 128, "dspark_num_experts_per_tok": 3})");
  return wrapped("deepseek_v41", sized(full, size, R"({
    "num_hidden_layers": 8, "compress_ratios": [2, 2, 2, 2, 2, 2, 2, 2], "n_routed_experts": 48,
    "kv_source_layer_ids": [0], "index_source_layer_ids": [0], "candidate_source_layer_id": 0,
    "engram_layer_ids": []})",
                                       R"({
    "hidden_size": 96, "num_hidden_layers": 6, "compress_ratios": [0, 2, 2, 1, 1, 1],
    "kv_source_layer_ids": [1, 3], "index_source_layer_ids": [1, 3, 5],
    "candidate_source_layer_id": 3, "candidate_topk_blocks": 14, "candidate_block_size": 6,
    "num_attention_heads": 2, "head_dim": 80, "qk_rope_head_dim": 16, "q_lora_rank": 56,
    "o_groups": 2, "o_lora_rank": 40, "sliding_window": 24, "index_n_heads": 2,
    "index_head_dim": 32, "index_topk": 12, "n_routed_experts": 8, "num_experts_per_tok": 2,
    "moe_intermediate_size": 64, "swiglu_limit": 2.0, "engram_layer_ids": [1, 2],
    "engram_num_embeddings": [1362, 1552], "engram_vocab_size": 200, "engram_n_heads": 2,
    "engram_head_dim": 32, "engram_compressed_vocab_size": 256, "num_nextn_predict_layers": 2,
    "dspark_noise_token_id": 319, "dspark_target_layer_ids": [4, 5], "dspark_markov_rank": 24,
    "dspark_n_routed_experts": 4, "dspark_num_experts_per_tok": 2})"))
      .patched(R"({"quantization_config": {
        "quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [32, 32],
        "scale_fmt": "ue8m0", "expert_dtype": "fp4"}})");
}

// Every fourth layer has latent attention, and so has the last.
Config with_kimi_layers(const Config& config, int layers) {
  std::vector<int> recurrent;
  std::vector<int> latent;
  for (int layer = 1; layer <= layers; ++layer) {
    (layer % 4 == 0 || layer == layers ? latent : recurrent).push_back(layer);
  }
  Config patched = config.patched(fmt::format(
      R"({{"num_hidden_layers": {},
           "linear_attn_config": {{"kda_layers": [{}], "full_attn_layers": [{}]}}}})",
      layers, fmt::join(recurrent, ", "), fmt::join(latent, ", ")));
  if (!config.has("dsa_config")) return patched;
  return patched.patched(
      fmt::format(R"({{"dsa_config": {{"dsa_layers": [{}]}}}})", fmt::join(latent, ", ")));
}

int kimi_layers(PresetSize size, int full) {
  return size == PresetSize::kFull ? full : size == PresetSize::kSlice ? 4 : 5;
}

Config kimi_linear(PresetSize size) {
  const Config full = Config::parse(R"({
    "model_type": "kimi_linear", "architectures": ["KimiLinearForCausalLM"],
    "vocab_size": 163840, "hidden_size": 2304, "rms_norm_eps": 1e-5, "model_max_length": 1048576,
    "linear_attn_config": {"num_heads": 32, "head_dim": 128, "short_conv_kernel_size": 4},
    "num_attention_heads": 32, "kv_lora_rank": 512, "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64, "v_head_dim": 128, "mla_use_nope": true, "hidden_act": "silu",
    "first_k_dense_replace": 1, "intermediate_size": 9216, "num_experts": 256,
    "num_experts_per_token": 8, "num_shared_experts": 1, "moe_intermediate_size": 1024,
    "routed_scaling_factor": 2.446, "moe_renormalize": true})",
                                    "preset");
  const Config config = sized(full, size, R"({"first_k_dense_replace": 0, "num_experts": 64})", R"({
    "hidden_size": 104, "linear_attn_config": {"num_heads": 3, "head_dim": 36},
    "num_attention_heads": 4, "kv_lora_rank": 52, "qk_nope_head_dim": 24, "qk_rope_head_dim": 10,
    "v_head_dim": 20, "intermediate_size": 200, "num_experts": 12, "num_experts_per_token": 3,
    "moe_intermediate_size": 32})");
  return with_kimi_layers(config, kimi_layers(size, 27));
}

Config kimi_k3_text(PresetSize size) {
  const Config config = kimi_linear(size).patched(R"({
    "model_max_length": null, "max_position_embeddings": 1048576, "mla_use_output_gate": true,
    "linear_attn_config": {"use_full_rank_gate": true, "gate_lower_bound": -5.0},
    "hidden_act": "situ", "activation_situ_beta": 4.0, "activation_situ_linear_beta": 25.0,
    "num_shared_experts": 2, "routed_scaling_factor": 1.0, "latent_moe_use_norm": true,
    "quantization_config": {"quant_method": "compressed-tensors",
                            "format": "mxfp4-pack-quantized"}})");
  if (size == PresetSize::kTiny) {
    return config.patched(R"({"q_lora_rank": 56, "attn_res_block_size": 2,
                              "routed_expert_hidden_size": 64, "moe_intermediate_size": 96})");
  }
  return config
      .patched(R"({
        "hidden_size": 7168, "linear_attn_config": {"num_heads": 96}, "num_attention_heads": 96,
        "q_lora_rank": 1536, "attn_res_block_size": 12, "intermediate_size": 33792,
        "num_experts_per_token": 16, "moe_intermediate_size": 3072,
        "routed_expert_hidden_size": 3584})")
      .patched(size == PresetSize::kFull ? R"({"num_experts": 896})" : "{}");
}

Config wrap_kimi(const char* model_type, const Config& text, PresetSize size) {
  return wrapped(model_type, with_kimi_layers(text, kimi_layers(size, 93)));
}

Config kimi_k3(PresetSize size) { return wrap_kimi("kimi_k3", kimi_k3_text(size), size); }

Config kimi_k31_pro(PresetSize size) {
  const Config text = kimi_k3_text(size).patched(R"({"dsa_config": {
    "index_topk": 2048, "index_num_heads": 32, "index_head_dim": 128, "index_rope_dim": 0,
    "index_k_norm_type": "layernorm", "index_topk_freq": 1, "index_skip_topk_offset": 1}})");
  return wrap_kimi("kimi_k31", sized(text, size, "{}", R"({
    "dsa_config": {"index_topk": 48, "index_num_heads": 8, "index_head_dim": 16}})"),
                   size);
}

Config ling_3_tiny(PresetSize size) {
  const Config full = Config::parse(R"({
    "model_type": "bailing_hybrid", "architectures": ["BailingMoeV3ForCausalLM"],
    "vocab_size": 157184, "hidden_size": 1536, "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-6, "num_hidden_layers": 24, "layer_group_size": 4, "num_attention_heads": 16,
    "head_dim": 128, "short_conv_kernel_size": 4, "no_kda_lora": true, "kda_safe_gate": true,
    "kda_lower_bound": -5, "q_lora_rank": 256, "kv_lora_rank": 512, "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64, "v_head_dim": 128, "gated_attention_proj_granularity_type": "head_wise",
    "first_k_dense_replace": 1, "intermediate_size": 4608, "num_experts": 128, "n_group": 8,
    "topk_group": 4, "num_experts_per_tok": 8, "moe_intermediate_size": 512,
    "num_shared_experts": 1, "moe_shared_expert_intermediate_size": 512,
    "routed_scaling_factor": 2.5})",
                                    "preset");
  return sized(full, size, R"({"num_hidden_layers": 4, "first_k_dense_replace": 0})", R"({
    "hidden_size": 104, "num_hidden_layers": 3, "layer_group_size": 3, "num_attention_heads": 3,
    "head_dim": 36, "q_lora_rank": 56, "kv_lora_rank": 52, "qk_nope_head_dim": 24,
    "qk_rope_head_dim": 10, "v_head_dim": 20, "intermediate_size": 200, "num_experts": 12,
    "n_group": 4, "topk_group": 2, "num_experts_per_tok": 3, "moe_intermediate_size": 32,
    "moe_shared_expert_intermediate_size": 40, "rope_theta": 900})");
}

struct Preset {
  const char* name;
  Config (*config)(PresetSize size);
};

constexpr Preset kPresets[] = {
    {"llama", llama},
    {"qwen3", qwen3},
    {"deepseek-v3.2", deepseek_v32},
    {"deepseek-v4-flash", deepseek_v4_flash},
    {"deepseek-v4-pro", deepseek_v4_pro},
    {"deepseek-v4.1-flash", deepseek_v41_flash},
    {"kimi-k2.6", kimi_k26},
    {"kimi-linear", kimi_linear},
    {"kimi-k3", kimi_k3},
    {"kimi-k3.1-pro", kimi_k31_pro},
    {"glm-5.2", glm_52},
    {"ling-3.0-tiny", ling_3_tiny},
};

}  // namespace

std::vector<std::string> preset_names() {
  std::vector<std::string> names;
  for (const Preset& preset : kPresets) names.emplace_back(preset.name);
  return names;
}

Config preset_config(const std::string& name, PresetSize size) {
  for (const Preset& preset : kPresets) {
    if (name != preset.name) continue;
    const Config config = preset.config(size);
    if (size == PresetSize::kFull) {
      return config.patched(
          fmt::format(R"({{"vision_config": {}}})", vision_config(config.text("model_type"))));
    }
    const std::string changes =
        fmt::format(R"({{"vocab_size": {}, "eos_token_id": {}{}}})", kByteTokenizerMaxSize,
                    kByteTokenizerEndOfTurn,
                    size == PresetSize::kSlice ? R"(, "num_nextn_predict_layers": null)" : "");
    return config.patched(config.has("text_config") ? R"({"text_config": )" + changes + "}"
                                                    : changes);
  }
  throw BadInput("found the preset '{}', expected one of {}", name,
                 fmt::join(preset_names(), ", "));
}

}  // namespace longskim
