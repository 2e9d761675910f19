"""A faulty model gets exit code 2 and one message: the file, what was found, what was expected."""

import json
import os
import struct

import numpy as np
import pytest
from checkpoints import edit_config, join, read_tensors, shard, split, write_tensors
from safetensors.numpy import save_file

YARN = dict(type="yarn", factor=40, original_max_position_embeddings=256, mscale_all_dim=1)


class Subject:
    def __init__(self, longskim, root, preset):
        self.longskim, self.folder = longskim, root / "model"
        self.weights = self.folder / "model.safetensors"
        self.ids, self.out = root / "ids.safetensors", root / "out.safetensors"
        longskim("synth", preset, "--out", self.folder)
        self.feed(range(40))

    def feed(self, ids, dtype=np.int32):
        save_file({"input_ids": np.array(ids, dtype)}, self.ids)

    def run(self, *flags, code=0):
        return self.longskim(
            "logits", self.folder, "--ids", self.ids, "--out", self.out, *flags, code=code
        )

    def logits(self):
        self.run()
        return self.out.read_bytes()

    def is_refused(self, *parts, flags=()):
        done = self.run(*flags, code=2)
        assert done.stdout == "" and done.stderr.count("\n") == 1, done.stderr
        assert [part for part in parts if str(part) not in done.stderr] == [], done.stderr
        assert not list(self.out.parent.glob("out.*"))

    def replace(self, name, dtype=None, shape=None, raw=None):
        tensors = read_tensors(self.weights)
        old = tensors.get(name)
        tensors[name] = (dtype or old[0], shape or old[1], raw or old[2])
        write_tensors(self.weights, tensors)


@pytest.fixture
def make(longskim, tmp_path):
    return lambda preset: Subject(longskim, tmp_path, preset)


@pytest.fixture
def model(make):
    return make("qwen3")


def test_shards_give_the_same_logits(model):
    whole = model.logits()
    shard(model.folder, 3)
    assert model.logits() == whole


def test_config_saved_by_a_windows_editor_reads_the_same(model):
    clean = model.logits()
    path = model.folder / "config.json"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert model.logits() == clean


def test_every_missing_shard_is_named(model):
    paths = shard(model.folder, 4)
    paths[1].unlink()
    paths[3].unlink()
    model.is_refused("found 2 shards, expected 4", paths[1].name, paths[3].name)


def test_shard_that_lacks_its_last_byte(model):
    path = shard(model.folder, 2)[1]
    size = path.stat().st_size
    path.write_bytes(path.read_bytes()[:-1])
    model.is_refused(path, f"found {size - 1} bytes, expected {size}")


def test_shard_that_lacks_a_listed_tensor(model):
    path = shard(model.folder, 2)[0]
    tensors = read_tensors(path)
    name, _ = tensors.popitem()
    write_tensors(path, tensors)
    model.is_refused(path, name)


@pytest.mark.parametrize("name", ["../ids.safetensors", "a/../../ids.safetensors", "{ids}", "..\0"])
def test_index_cannot_name_a_file_outside_the_folder(model, name):
    name = name.format(ids=model.ids)
    index = {"weight_map": {"lm_head.weight": name}}
    (model.folder / "model.safetensors.index.json").write_text(json.dumps(index))
    model.is_refused("model.safetensors.index.json", json.dumps(name), "inside")


def test_code_and_templates_in_a_checkpoint_are_never_run(make, longskim, tmp_path):
    model = make("deepseek-v4-flash")
    request = b'{"messages": [{"role": "user", "content": "Hi"}]}'
    prompt, logits = longskim("render", model.folder, stdin=request).stdout, model.logits()
    mark = tmp_path / "mark"
    (model.folder / "encoding").mkdir()
    for name in ["encoding/encoding_dsv4.py", "modeling.py"]:
        (model.folder / name).write_text(f"open({str(mark)!r}, 'w')")
    (model.folder / "chat_template.jinja").write_text("{{ 6 * 7 }}")
    edit_config(model.folder, auto_map={"AutoModelForCausalLM": "modeling.Model"})
    assert longskim("render", model.folder, stdin=request).stdout == prompt
    assert model.logits() == logits
    assert not mark.exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "found 0 bytes"),
        (struct.pack("<Q", 2**63) + b"{}", f"header length of {2**63}"),
        (struct.pack("<Q", 4) + b"{\xff\x00]", "valid JSON"),
        (struct.pack("<Q", 2) + b"[]", "expected an object"),
        (struct.pack("<Q", 9999) + b"[" * 9999, "nested"),
        (b"GGUF\x03\0\0\0" + bytes(64), "safetensors release"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_file_that_is_not_safetensors(model, content, cause):
    model.weights.write_bytes(content)
    model.is_refused(model.weights, cause)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"dtype": "Q4_K"}, "Q4_K"),
        ({"shape": [-1]}, "[-1]"),
        ({"shape": [2**40, 2**40]}, str(2**40)),
        ({"shape": [127]}, "spans 256 bytes, expected 254"),
        ({"data_offsets": [2, 258]}, "starts at data offset 2"),
        ({"data_offsets": None}, "data_offsets"),
    ],
)
def test_corrupt_header_entry(model, change, cause):
    header, data = split(model.weights)
    header["model.norm.weight"] |= change
    join(model.weights, header, data)
    model.is_refused(model.weights, "model.norm.weight", cause)


def test_wrong_shape(model):
    model.replace("lm_head.weight", shape=[128, 320])
    model.is_refused(model.weights, "lm_head.weight", "[128, 320], expected [320, 128]")


def test_wrong_type(model):
    model.replace("lm_head.weight", dtype="U16")
    model.is_refused(model.weights, "lm_head.weight is U16", "BF16")


def test_scales_of_another_block_size(make):
    model = make("deepseek-v4-flash")
    model.replace("layers.0.attn.wq_a.scale", shape=[3, 5], raw=bytes(15))
    model.is_refused(model.weights, "wq_a.scale", "[3, 5], expected [1, 2]")


def test_routing_table_with_an_unknown_expert(make):
    model = make("deepseek-v4-flash")
    model.replace("layers.0.ffn.gate.tid2eid", raw=np.full(320 * 3, 12, np.int64).tobytes())
    model.is_refused(model.weights, "tid2eid holds 12", "0 to 11")


def test_unused_tensor_is_reported(model):
    model.replace("model.layers.0.self_attn.q_proj.bias", "F32", [1], bytes(4))
    assert "q_proj.bias" in model.run().stderr


def test_tensor_name_cannot_steer_the_terminal(model):
    model.replace("a\x1b[2Jb", "F32", [1], bytes(4))
    assert "a?[2Jb" in model.run().stderr


def test_nan_weight_fails_and_writes_nothing(model):
    model.replace("model.norm.weight", raw=b"\xff" * 256)
    assert "nan" in model.run(code=1).stderr
    assert not model.out.exists()


@pytest.mark.parametrize(
    ("preset", "change", "parts"),
    [
        ("qwen3", {"model_type": "mamba"}, ['model_type is "mamba"', "llama", "kimi_k31"]),
        ("qwen3", {"hidden_size": "128"}, ['hidden_size is "128"', "whole number"]),
        ("qwen3", {"hidden_size": None}, ["hidden_size is missing"]),
        ("qwen3", {"num_hidden_layers": 10**9}, ["num_hidden_layers is 1000000000", "512"]),
        ("qwen3", {"num_key_value_heads": 3}, ["num_key_value_heads is 3", "divisor"]),
        ("qwen3", {"attention_bias": True}, ["attention_bias is true", "false"]),
        ("qwen3", {"rope_scaling": {"rope_type": "longrope"}}, ["longrope", "yarn"]),
        ("qwen3", {"quantization_config": {"quant_method": "awq"}}, ["awq", "fp8"]),
        ("qwen3", {"rope_scaling": {"factor": 4}}, ["rope_scaling.factor is 4"]),
        ("qwen3", {"rms_norm_eps": 1e300}, ["rms_norm_eps", "float32"]),
        ("deepseek-v3.2", {"n_group": 5}, ["n_group is 5", "divisor"]),
        ("deepseek-v3.2", {"rope_scaling": YARN | {"mscale": 0.7}}, ["mscale is 0.7"]),
        ("glm-5.2", {"index_topk_pattern": "SFFF"}, ["index_topk_pattern", "first layer"]),
        ("glm-5.2", {"indexer_types": ["full"]}, ["indexer_types", "a list of 4"]),
        ("glm-5.2", {"mlp_layer_types": ["sparse"] * 4}, ["mlp_layer_types"]),
        ("kimi-k3", {"hidden_act": None}, ["hidden_act is missing"]),
        ("deepseek-v4-flash", {"rope_scaling": {"attention_factor": 3}}, ["attention_factor is 3"]),
        ("deepseek-v4-flash", {"rope_scaling": {"type": "yarn", "mscale": 2}}, ["mscale is 2"]),
        ("deepseek-v4-flash", {"compress_ratios": [0, 4]}, ["compress_ratios is [0,4]"]),
        ("deepseek-v4-flash", {"num_experts_per_tok": 13}, ["is 13", "1 to 12"]),
        ("kimi-k3.1-pro", {"dsa_config": {"index_rope_dim": 64}}, ["index_rope_dim is 64"]),
        ("kimi-k3.1-pro", {"dsa_config": None}, ["text_config.dsa_config is missing"]),
    ],
)
def test_config_value(make, preset, change, parts):
    model = make(preset)
    edit_config(model.folder, **change)
    model.is_refused(model.folder / "config.json", *parts)


def test_gguf_as_a_file_or_in_a_folder(model, longskim):
    for path in model.folder.iterdir():
        path.unlink()
    gguf = model.folder / "model-q4.gguf"
    gguf.write_bytes(b"GGUF")
    model.is_refused(gguf, "safetensors release")
    assert "safetensors release" in longskim("run", gguf, "Hello", code=2).stderr


def test_output_goes_through_a_link_and_never_replaces_a_pipe(model, tmp_path):
    expected = model.logits()
    model.out.write_text("stale")
    target, model.out = model.out, tmp_path / "link"
    model.out.symlink_to(target)
    model.run()
    assert target.read_bytes() == expected
    model.out = tmp_path / "pipe"
    os.mkfifo(model.out)
    assert "pipe" in model.run(code=2).stderr and model.out.is_fifo()


def test_ids_past_the_context(model):
    edit_config(model.folder, max_position_embeddings=39)
    model.is_refused(model.ids, "found 40 tokens, expected at most 39", "config.json")
    model.is_refused("found 40 tokens, expected at most 16", "--context", flags=["--context", 16])
    model.is_refused("--context: found 64", "at most 39", flags=["--context", 64])
    model.feed(range(39))
    model.run()


@pytest.mark.parametrize(
    ("ids", "dtype", "cause"),
    [
        ([1, 320], np.int32, "id 320, expected 0 to 319"),
        ([-1], np.int64, "id -1"),
        ([2**32], np.int64, str(2**32)),
        ([1.0], np.float32, "F32"),
        ([], np.int32, "[0]"),
        ([[1, 2], [3, 4]], np.int32, "[2, 2]"),
    ],
)
def test_bad_ids(model, ids, dtype, cause):
    model.feed(ids, dtype)
    model.is_refused(model.ids, cause)


def test_settings_that_do_not_fit_in_memory_fail_at_the_start(model):
    within = ["--threads", "2", "--memory"]  # each thread takes scratch
    model.is_refused("1.0 MiB", "short", "--memory", flags=[*within, "1M"])
    model.is_refused("short", "--context", flags=[*within, "16M", "--context", "40K"])
    model.run(*within, "16M")


@pytest.mark.parametrize(
    "flag",
    [("--threads", "0"), ("--chunk", "many"), ("--precision", "int4"), ("--device", "cuda")],
)
def test_bad_flag(model, flag, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    model.is_refused(*flag, flags=flag)
