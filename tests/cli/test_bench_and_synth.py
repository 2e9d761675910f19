"""`longskim bench`, `synth`, and `verify` with no lock."""

import json
import os
import subprocess

import pytest

STAGES = [
    "project",
    "experts",
    "recur",
    "compress",
    "index",
    "select",
    "gather",
    "attend",
    "exchange",
    "other",
]


def test_a_seed_decides_the_bytes(longskim, tmp_path):
    def weights(seed):
        longskim("synth", "kimi-k3", "--size", "tiny", "--out", tmp_path, "--seed", seed)
        return (tmp_path / "model.safetensors").read_bytes()

    assert weights(1) == weights(1) != weights(2)


def test_synth_never_writes_over_another_model(longskim, tmp_path):
    (tmp_path / "config.json").write_text("{}")
    (tmp_path / "model.safetensors").write_text("precious")
    assert "empty folder" in longskim("synth", "llama", "--out", tmp_path, code=2).stderr
    assert (tmp_path / "model.safetensors").read_text() == "precious"


def test_verify_passes_a_full_size_checkpoint_and_fails_a_cut_one(longskim, tmp_path):
    longskim("synth", "kimi-linear", "--size", "full", "--out", tmp_path)
    shards = sorted(tmp_path.glob("*.safetensors"))
    assert sum(shard.stat().st_size for shard in shards) > 98_245_528_576
    assert sum(512 * shard.stat().st_blocks for shard in shards) < 50_000_000
    assert "91.5 GiB" in longskim("verify", tmp_path).stdout

    os.truncate(shards[3], shards[3].stat().st_size - 1)
    assert f"{shards[3]}: found" in longskim("verify", tmp_path, code=1).stderr
    (tmp_path / "config.json").unlink()
    assert "config.json" in longskim("verify", tmp_path, code=2).stderr


def test_unknown_preset_lists_the_known_ones(longskim, tmp_path):
    assert "kimi-k3.1-pro" in longskim("synth", "gpt", "--out", tmp_path, code=2).stderr


@pytest.mark.parametrize(
    ("preset", "idle"),
    [("deepseek-v4-flash", {"recur", "exchange"}), ("kimi-k3.1-pro", {"compress", "exchange"})],
)
def test_bench_reaches_the_context_limit_and_times_every_stage(longskim, tiny, preset, idle):
    flags = ["--depth", "4K,1M", "--prefill", 16, "--decode", 4, "--json"]
    near, far = json.loads(longskim("bench", tiny(preset), *flags).stdout)["rows"]
    assert (near["depth"], near["start_position"]) == (4096, 4096)
    assert (far["depth"], far["start_position"]) == (2**20, 2**20 - 20)
    assert far["peak_bytes"] > near["peak_bytes"]
    stages = far["decode_stages"]
    assert set(stages) == set(STAGES)
    assert {name for name in stages if stages[name] == 0} == idle
    assert sum(stages.values()) == pytest.approx(4 / far["decode_tokens_per_s"])


def test_bench_table_and_limits(longskim, tiny):
    flags = ["--depth", 100, "--prefill", 8, "--sequences", 3, "--real-prefill"]
    assert " ".join(STAGES) in " ".join(longskim("bench", tiny("qwen3"), *flags).stdout.split())
    refused = longskim("bench", tiny("qwen3"), "--depth", "1M", code=2)
    assert "found 1048576 tokens, expected at most 40960" in refused.stderr


def test_a_result_that_cannot_be_written_is_a_failure(build, tiny):
    with open("/dev/full", "w") as full:
        command = [build / "longskim", "bench", tiny("qwen3"), "--prefill", "1", "--json"]
        assert subprocess.run(command, stdout=full).returncode == 1


def test_the_roofline_is_the_bytes_or_the_products_at_the_measured_rates(longskim, tiny):
    flags = ["--depth", "64K", "--prefill", 64, "--decode", 2, "--sequences", 2, "--json"]
    [row] = json.loads(longskim("bench", tiny("kimi-k3.1-pro"), *flags).stdout)["rows"]
    limits = row["limits"]

    def scoring(keys, queries):
        """Two layers of two sequences. A key is 16 bytes and a scale, and a query has 8 heads."""
        reading = 20 / limits["bytes_per_s"]
        return 4 * keys * max(reading, 2 * 16 * 8 * queries / limits["int8_operations_per_s"])

    assert row["prefill_roofline"]["index"] == pytest.approx(scoring(65536 + 32, 64))
    assert row["decode_roofline"]["index"] == pytest.approx(2 * scoring(65536 + 66, 1))
    bound = {name for name, seconds in row["decode_roofline"].items() if seconds > 0}
    assert bound == {"project", "experts", "recur", "index", "attend"}


def test_bench_draws_models_side_by_side(longskim, tiny, tmp_path):
    flags = ["--depth", "0,1K", "--prefill", 0, "--decode", 2, "--kernels", "reference", "--json"]
    flags += ["--beside", tiny("llama"), "--html", tmp_path / "page.html"]
    result = json.loads(longskim("bench", tiny("kimi-k3"), *flags).stdout)
    assert [other["model"] for other in result["beside"]] == [str(tiny("llama"))]
    assert "limits" not in result["rows"][0]
    page = (tmp_path / "page.html").read_text()
    assert (page.count("<polyline"), page.count("<rect")) == (2, 4 * len(STAGES))
    assert "nan" not in page.replace(str(tmp_path.parent), "")
