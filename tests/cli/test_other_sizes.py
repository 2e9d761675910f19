"""Checkpoints unlike any preset, in sizes, options and storage, which the engine did not write."""

import copy

import pytest

pytest.importorskip("torch")

import torch
from random_checkpoint import deepseek_v4_tensors, kimi_tensors, ling_tensors, write_checkpoint
from reference.checkpoint import Checkpoint
from reference.model import Widths
from reference.run import run, run_on_safe_tokens

TOKENS = 277
BF16, F16, F32 = torch.bfloat16, torch.float16, torch.float32

# fmt: off
V4 = {
    "model_type": "deepseek_v4", "vocab_size": 97, "hidden_size": 45, "rms_norm_eps": 1e-5,
    "max_position_embeddings": 4096, "num_hidden_layers": 3, "compress_ratios": [4, 0, 128, 0],
    "hc_mult": 3, "hc_sinkhorn_iters": 5, "hc_eps": 1e-3,
    "num_attention_heads": 3, "head_dim": 21, "qk_rope_head_dim": 6, "q_lora_rank": 19,
    "o_groups": 3, "o_lora_rank": 11, "sliding_window": 7,
    "index_n_heads": 5, "index_head_dim": 13, "index_topk": 9,
    "rope_theta": 500, "compress_rope_theta": 3000,
    "rope_scaling": {"type": "yarn", "factor": 4, "original_max_position_embeddings": 64,
                     "beta_fast": 8, "beta_slow": 1},
    "n_routed_experts": 7, "num_experts_per_tok": 2, "n_shared_experts": 1, "num_hash_layers": 1,
    "moe_intermediate_size": 23, "routed_scaling_factor": 1.3, "swiglu_limit": 1.5,
}
V4_SMALLEST = V4 | {
    "hc_mult": 1, "hc_sinkhorn_iters": 1, "num_attention_heads": 1, "o_groups": 1, "head_dim": 6,
    "sliding_window": 1, "index_n_heads": 1, "index_head_dim": 6, "index_topk": 1,
    "compress_ratios": [1, 4, 2], "rope_scaling": None, "num_experts_per_tok": 1,
    "n_shared_experts": 0, "num_hash_layers": 0, "swiglu_limit": 0, "tie_word_embeddings": True,
}
V4_SHORT_BLOCKS = V4 | {
    "hidden_size": 131, "q_lora_rank": 129, "head_dim": 75, "num_attention_heads": 6,
    "o_groups": 2, "o_lora_rank": 67, "moe_intermediate_size": 133, "n_routed_experts": 3,
    "num_hidden_layers": 2, "compress_ratios": [6, 4], "sliding_window": 300, "hc_mult": 2,
    "index_n_heads": 19, "n_shared_experts": 2, "scoring_func": "sigmoid",
}
V4_FP4 = V4 | {
    "hidden_size": 96, "moe_intermediate_size": 160, "hc_mult": 5, "num_hidden_layers": 2,
    "compress_ratios": [4, 512], "head_dim": 135, "index_head_dim": 64, "index_topk": 33,
    "sliding_window": 65, "n_routed_experts": 5, "num_hash_layers": 2,
}

LINEAR = {"kda_layers": [1, 3], "full_attn_layers": [2, 4], "num_heads": 5, "head_dim": 7,
          "short_conv_kernel_size": 2}
KIMI = {
    "model_type": "kimi_linear", "vocab_size": 101, "hidden_size": 43, "rms_norm_eps": 1e-3,
    "model_max_length": 4096, "num_hidden_layers": 4, "linear_attn_config": LINEAR,
    "num_attention_heads": 3, "kv_lora_rank": 17, "qk_nope_head_dim": 9, "qk_rope_head_dim": 5,
    "v_head_dim": 11, "mla_use_nope": True, "hidden_act": "silu", "first_k_dense_replace": 2,
    "intermediate_size": 51, "num_experts": 7, "num_experts_per_token": 2, "num_shared_experts": 1,
    "moe_intermediate_size": 13, "routed_scaling_factor": 1.7, "moe_renormalize": True,
}
KIMI_SMALLEST = KIMI | {
    "linear_attn_config": LINEAR | {"kda_layers": [2, 4], "full_attn_layers": [1, 3],
                                    "num_heads": 1, "short_conv_kernel_size": 1},
    "num_attention_heads": 1, "qk_rope_head_dim": 0, "first_k_dense_replace": 0,
    "num_experts_per_token": 1, "num_shared_experts": 0,
}
K3_TEXT = KIMI | {
    "linear_attn_config": LINEAR | {"num_heads": 2, "head_dim": 67, "short_conv_kernel_size": 7,
                                    "use_full_rank_gate": True, "gate_lower_bound": -2.5},
    "q_lora_rank": 15, "mla_use_output_gate": True, "attn_res_block_size": 3, "hidden_act": "situ",
    "activation_situ_beta": 1.5, "activation_situ_linear_beta": 2.0, "first_k_dense_replace": 1,
    "routed_expert_hidden_size": 96, "latent_moe_use_norm": True, "moe_intermediate_size": 32,
    "num_shared_experts": 3,
}
K3 = {"model_type": "kimi_k3", "text_config": K3_TEXT}
K31 = {"model_type": "kimi_k31", "text_config": K3_TEXT | {
    "linear_attn_config": LINEAR | {"kda_layers": [1], "full_attn_layers": [2, 3, 4]},
    "attn_res_block_size": 1, "routed_expert_hidden_size": 29, "latent_moe_use_norm": False,
    "moe_renormalize": False, "num_attention_heads": 17, "kv_lora_rank": 71,
    "dsa_config": {"dsa_layers": [2, 4], "index_topk": 21, "index_num_heads": 3,
                   "index_head_dim": 11},
}}

LING = {  # with the options of Ling-3.0-tiny
    "model_type": "bailing_hybrid", "architectures": ["BailingMoeV3ForCausalLM"],
    "vocab_size": 101, "hidden_size": 44, "rms_norm_eps": 1e-3, "max_position_embeddings": 4096,
    "num_hidden_layers": 4, "layer_group_size": 4, "num_attention_heads": 3, "head_dim": 7,
    "short_conv_kernel_size": 4, "no_kda_lora": True, "kda_safe_gate": True, "kda_lower_bound": -5,
    "q_lora_rank": 15, "kv_lora_rank": 17, "qk_nope_head_dim": 9, "qk_rope_head_dim": 6,
    "v_head_dim": 11, "rope_theta": 900, "gated_attention_proj_granularity_type": "head_wise",
    "first_k_dense_replace": 1, "intermediate_size": 51, "num_experts": 12, "n_group": 4,
    "topk_group": 2, "num_experts_per_tok": 3, "moe_intermediate_size": 13, "num_shared_experts": 1,
    "moe_shared_expert_intermediate_size": 19, "routed_scaling_factor": 2.5,
}
LING_OTHER_OPTIONS = LING | {
    "num_hidden_layers": 5, "layer_group_size": 3, "no_kda_lora": False, "kda_safe_gate": False,
    "kda_lower_bound": None, "q_lora_rank": None, "tie_word_embeddings": True,
    "gated_attention_proj_granularity_type": "element_wise", "num_nextn_predict_layers": 1,
    "num_experts": 4, "n_group": 1, "topk_group": 1, "num_experts_per_tok": 1,
    "num_shared_experts": 2, "expert_swiglu_limit_list": [0, 0, 1, 2],
    "share_expert_swiglu_limit_list": [0, 1, 0, 2, 1],
    "rope_scaling": {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64,
                     "mscale": 0.7, "mscale_all_dim": 0.7},
}

DECODER = {
    "vocab_size": 103, "hidden_size": 42, "intermediate_size": 77, "num_hidden_layers": 2,
    "num_attention_heads": 3, "num_key_value_heads": 1, "max_position_embeddings": 512,
}
YARN = {"rope_type": "yarn", "rope_theta": 900.0, "factor": 8.0,
        "original_max_position_embeddings": 64}
DECODERS = {
    "llama-linear": ("llama", F32, {
        "num_key_value_heads": 3,
        "rope_parameters": {"rope_type": "linear", "rope_theta": 700.0, "factor": 2.5}}),
    "llama-llama3": ("llama", F16, {
        "head_dim": 22, "tie_word_embeddings": True,
        "rope_parameters": YARN | {"rope_type": "llama3", "low_freq_factor": 1.0,
                                   "high_freq_factor": 4.0}}),
    "llama-yarn": ("llama", BF16, {
        "rope_parameters": YARN | {"attention_factor": 0.9, "beta_fast": 4.0, "beta_slow": 0.5}}),
    "qwen3-yarn": ("qwen3", BF16, {
        "num_attention_heads": 14, "num_key_value_heads": 2, "head_dim": 10,
        "rope_parameters": YARN}),
    "qwen3-plain": ("qwen3", F32, {"head_dim": 130, "tie_word_embeddings": True}),
}
# fmt: on

# A config, what makes its tensors, and how those are stored.
MIXTURES = {
    "v4-odd": (V4, deepseek_v4_tensors, {"plain": BF16}),
    "v4-smallest": (V4_SMALLEST, deepseek_v4_tensors, {"plain": F32}),
    "v4-short-blocks": (
        V4_SHORT_BLOCKS,
        deepseek_v4_tensors,
        {"plain": F16, "dense": "fp8-f32-scales", "routed": "fp8"},
    ),
    "v4-fp4": (V4_FP4, deepseek_v4_tensors, {"plain": BF16, "dense": "fp8", "routed": "fp4"}),
    "kimi-odd": (KIMI, kimi_tensors, {"plain": F16}),
    "kimi-smallest": (KIMI_SMALLEST, kimi_tensors, {"plain": F32}),
    "k3": (K3, kimi_tensors, {"plain": BF16, "routed": "packed-fp4"}),
    "k3.1": (K31, kimi_tensors, {"plain": BF16}),
    "ling": (LING, ling_tensors, {"plain": BF16}),
    "ling-other-options": (LING_OTHER_OPTIONS, ling_tensors, {"plain": F32}),
}


def without_choices(config):
    """Every top-k keeps everything, since the command line cannot force a choice."""
    config = copy.deepcopy(config)
    c = config.get("text_config", config)
    if c["model_type"] == "deepseek_v4":
        c.update(num_experts_per_tok=c["n_routed_experts"], index_topk=TOKENS)
    elif c["model_type"] == "bailing_hybrid":
        c.update(num_experts_per_tok=c["num_experts"], topk_group=c["n_group"])
    else:
        c["num_experts_per_token"] = c["num_experts"]
        c.get("dsa_config", {})["index_topk"] = TOKENS
    return config


def rms(x):
    return x.square().mean().sqrt().item()


@pytest.fixture
def error_of(logits):
    def error(folder, expected, precision, kernels):
        flags = ("--kernels", kernels, "--chunk", 101)
        found = torch.from_numpy(logits(folder, expected.ids.numpy(), precision, *flags))
        assert found.shape == expected.logits.shape
        return found - expected.logits

    return error


@pytest.fixture
def check_exact(error_of, tuned_kernels):
    def check(folder, expected):
        for kernels in [*tuned_kernels, "reference"]:
            error = error_of(folder, expected, "exact", kernels).abs().max().item()
            print(f"exact, {kernels}: largest error {error:.1e}")
            assert error <= 1e-3, kernels

    return check


@pytest.fixture
def check_fast(error_of, tuned_kernels):
    def check(folder, expected):
        for kernels in tuned_kernels:
            widths = Widths.FAST_BF16 if kernels == "avx512-bf16" else Widths.FAST
            rounded = run(Checkpoint(folder), expected.ids, widths).logits - expected.logits
            ratio = rms(error_of(folder, expected, "fast", kernels)) / rms(rounded)
            print(f"fast, {kernels}: {ratio:.3f} times the rounded reference's error")
            assert ratio <= 2, kernels

    return check


@pytest.mark.parametrize("name", MIXTURES)
def test_mixtures_in_exact(name, tmp_path, check_exact):
    config, make_tensors, storage = MIXTURES[name]
    folder = tmp_path / name
    write_checkpoint(folder, config, make_tensors(config, **storage))
    check_exact(folder, run_on_safe_tokens(Checkpoint(folder), TOKENS, seed=0))


@pytest.mark.parametrize("name", MIXTURES)
def test_mixtures_in_fast(name, tmp_path, check_fast):
    config, make_tensors, storage = MIXTURES[name]
    config, folder = without_choices(config), tmp_path / name
    write_checkpoint(folder, config, make_tensors(config, **storage))
    check_fast(folder, run_on_safe_tokens(Checkpoint(folder), TOKENS, seed=0))


def test_ling_gives_the_same_bits_in_any_chunks(tmp_path, logits):
    """It has no preset, so the engine's own test of this does not reach it."""
    write_checkpoint(tmp_path / "ling", LING, ling_tensors(LING, BF16))
    ids = torch.arange(TOKENS, dtype=torch.int32).square() % LING["vocab_size"]
    for precision in ("exact", "fast"):
        one, *others = (
            logits(tmp_path / "ling", ids, precision, "--chunk", chunk, "--threads", threads)
            for chunk, threads in [(1, 1), (7, 2), (TOKENS, 1)]
        )
        assert all(other.tobytes() == one.tobytes() for other in others)


@pytest.mark.parametrize("name", DECODERS)
def test_decoders_as_transformers_saves_them(name, tmp_path, check_exact, check_fast):
    transformers = pytest.importorskip("transformers", minversion="5")
    model_type, dtype, changes = DECODERS[name]
    config = transformers.AutoConfig.for_model(model_type, **copy.deepcopy(DECODER | changes))
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
    model.requires_grad_(False)
    torch.manual_seed(0)
    for weight in model.parameters():  # the library's own are so small that faults would hide
        weight.normal_(*((1, 0.2) if weight.dim() == 1 else (0, weight.shape[1] ** -0.5)))
    folder = tmp_path / name
    model.save_pretrained(folder, max_shard_size="20KB")

    expected = run_on_safe_tokens(Checkpoint(folder), TOKENS, seed=0)
    library = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=F32)
    assert (library(expected.ids[None]).logits[0] - expected.logits).abs().max() <= 1e-4
    check_exact(folder, expected)
    check_fast(folder, expected)
