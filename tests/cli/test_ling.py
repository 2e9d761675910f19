"""Ling's config, at the released sizes. test_other_sizes.py checks its logits."""

import json

import pytest

# fmt: off
LING_3_TINY = {
    "model_type": "bailing_hybrid", "vocab_size": 157_184, "hidden_size": 1536,
    "max_position_embeddings": 131_072, "rms_norm_eps": 1e-6, "num_hidden_layers": 24,
    "layer_group_size": 4, "num_attention_heads": 16, "head_dim": 128, "short_conv_kernel_size": 4,
    "no_kda_lora": True, "kda_safe_gate": True, "kda_lower_bound": -5, "q_lora_rank": 256,
    "kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128,
    "gated_attention_proj_granularity_type": "head_wise", "first_k_dense_replace": 1,
    "intermediate_size": 4608, "num_experts": 128, "n_group": 8, "topk_group": 4,
    "num_experts_per_tok": 8, "moe_intermediate_size": 512, "num_shared_experts": 1,
    "moe_shared_expert_intermediate_size": 512, "routed_scaling_factor": 2.5,
}
# fmt: on


@pytest.fixture
def plan(longskim, tmp_path):
    machine, rates = tmp_path / "machine.json", {"bytes_per_s": 1e11, "float_ops_per_s": 1e12}
    machine.write_text(json.dumps({"memory": "32G", "cpu": rates}))

    def run(code=0, **changes):
        (tmp_path / "config.json").write_text(json.dumps(LING_3_TINY | changes))
        return longskim("plan", tmp_path, "--machine", machine, "--json", code=code)

    return run


def test_plan_finds_the_published_size(plan):
    found = json.loads(plan().stdout)
    assert found["weight_bytes"] / 2 == pytest.approx(7.9e9, rel=0.005)  # BF16
    assert found["log_bytes_per_token"] == 6 * (512 + 64) * 2
    assert found["carry_bytes_per_sequence"] == 18 * 16 * 128 * (128 + 3 * 3) * 4


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("architectures", ["BailingMoeV2_5ForCausalLM"]),
        ("use_qkv_bias", True),
        ("use_mla_nope", True),
        ("norm_topk_prob", False),
        ("score_function", "softmax"),
        ("num_kv_heads_for_linear_attn", 4),
        ("gated_attention_proj_granularity_type", "token_wise"),
        ("kda_lower_bound", None),
        ("rope_interleave", False),
        ("rope_scaling", {"type": "yarn", "factor": 2, "original_max_position_embeddings": 64}),
        ("n_group", 7),
        ("expert_swiglu_limit_list", [0, -1]),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(plan, key, value):
    assert key in plan(code=2, **{key: value}).stderr
