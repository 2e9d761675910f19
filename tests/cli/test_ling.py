"""Ling's released sizes, and the keys of its config. test_other_sizes.py checks its logits."""

import json

import pytest


@pytest.fixture
def plan(longskim, tmp_path):
    machine, rates = tmp_path / "machine.json", {"bytes_per_s": 1e11, "float_ops_per_s": 1e12}
    machine.write_text(json.dumps({"memory": "32G", "cpu": rates}))

    return lambda model, code=0: longskim("plan", model, "--machine", machine, "--json", code=code)


def test_plan_finds_the_published_size(plan):
    found = json.loads(plan("ling-3.0-tiny").stdout)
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
def test_what_is_not_implemented_is_refused_by_name(plan, tiny, tmp_path, key, value):
    config = json.loads((tiny("ling-3.0-tiny") / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {key: value}))
    assert key in plan(tmp_path, code=2).stderr
