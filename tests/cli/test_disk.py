"""Models larger than --memory, as a user meets them."""

import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from serving import CHAT, user

STREAMING = ["--memory", "1.5M", "--chunk", 8, "--context", 256, "--draft", 0]


def total_size(shards):
    return sum(shard.stat().st_size for shard in shards)


def cached_bytes(shards):
    sizes = subprocess.check_output(["fincore", "-nb", "-o", "RES", *shards], text=True)
    return sum(map(int, sizes.split()))


def forget(shards):
    if not shutil.which("fincore"):
        pytest.skip("fincore, of util-linux, is not installed")
    for shard in shards:
        with shard.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    if cached_bytes(shards) > total_size(shards) // 4:
        pytest.skip(f"{shards[0].parent} is in memory, not on a disk")


def test_run_says_what_to_expect_and_answers_the_same(longskim, tiny):
    ask = ["run", tiny("deepseek-v4-flash"), "Why?", "--max-tokens", 8, "--temperature", 0]
    ask += ["--threads", 1, "--cache-size", 0]
    resident, streamed = longskim(*ask), longskim(*ask, *STREAMING)
    assert streamed.stdout == resident.stdout
    assert re.search(r"expect to wait about \d+ s .* first token", streamed.stderr)
    assert "expect to wait" not in resident.stderr


def test_the_first_run_hashes_streamed_weights_past_the_page_cache(longskim, tmp_path):
    model, store = tmp_path / "model", tmp_path / "store"
    longskim("synth", "deepseek-v4-flash", "--out", model)
    shards = list(model.glob("*.safetensors"))
    forget(shards)
    longskim("run", model, "Why?", "--max-tokens", 1, "--cache-dir", store, *STREAMING)
    assert list(store.glob("*/state/*/*")), "state is stored once the hash is known"
    assert cached_bytes(shards) <= total_size(shards) // 4


@pytest.mark.heavy
def test_the_first_run_hashes_quantised_weights_past_the_page_cache(longskim, tmp_path):
    model, store = tmp_path / "model", tmp_path / "store"
    # A huge page comes in around each norm. That is a quarter of this model, and all of a tiny one.
    longskim("synth", "qwen3", "--size=slice", "--out", model)
    shards = list(model.glob("*.safetensors"))
    forget(shards)
    longskim("run", model, "Why?", "--max-tokens", 1, "--cache-dir", store, "--quantize=int8")
    cached, size = cached_bytes(shards), total_size(shards)
    shutil.rmtree(model)
    assert list(store.glob("*/state/*/*")), "state is stored once the hash is known"
    assert cached <= size // 2


def test_bench_gives_the_hit_rate_and_the_bytes_read(longskim, tiny):
    bench = ["bench", tiny("deepseek-v4-flash"), "--prefill", 8, "--decode", 8, "--threads", 1]
    resident, streamed = (
        json.loads(longskim(*bench, "--json", *flags).stdout) for flags in ([], STREAMING)
    )
    assert streamed["weight_bytes"] == resident["weight_bytes"]
    assert resident["rows"][0]["decode_bytes_read"] == 0
    row = streamed["rows"][0]
    assert row["decode_bytes_read"] > row["prefill_bytes_read"] > 0
    assert 0 <= row["decode_hit_rate"] < 1
    assert row["peak_bytes"] <= 1.5 * 2**20
    assert "hit rate" in longskim(*bench, *STREAMING).stdout


@pytest.mark.parametrize("memory", ["1300K", "1600K", "1900K"])
def test_the_cache_of_weights_leaves_room_for_what_bench_needs(longskim, tiny, memory):
    timing = ["--prefill", 8, "--decode", 1, "--threads", 1, "--chunk", 8, "--context", 256]
    done = longskim("bench", tiny("deepseek-v4-flash"), *timing, "--memory", memory, "--json")
    assert json.loads(done.stdout)["rows"][0]["decode_bytes_read"] > 0


def test_bench_runs_in_the_memory_that_its_refusal_asks_for(longskim, tiny):
    timing = ["--prefill", 255, "--decode", 1, "--threads", 1, "--chunk", 8, "--context", 256]
    bench = ["bench", tiny("deepseek-v4-flash"), *timing, "--memory"]
    short = re.search(r"([\d.]+) KiB short", longskim(*bench, "500K", code=None).stderr)
    assert "hit rate" in longskim(*bench, f"{501 + int(float(short[1]))}K").stdout


@pytest.mark.parametrize("flags", [[], STREAMING], ids=["mapped", "streamed"])
def test_a_server_names_a_shard_that_shrinks_and_stays_up(serve, tiny, tmp_path, flags):
    model = shutil.copytree(tiny("deepseek-v4-flash"), tmp_path / "model")
    server = serve(model, "--cache-size", 0, *flags)
    server.call(CHAT, {"messages": user("One"), "max_tokens": 2})
    if flags:
        assert server.metric("disk_read_bytes_total") > 0
        assert server.metric("expert_cache_queries_total") > server.metric(
            "expert_cache_hits_total"
        )

    os.truncate(model / "model.safetensors", 4096)
    failed = server.call(CHAT, {"messages": user("Two"), "max_tokens": 2}, status=500)
    assert "model.safetensors shrank" in failed["error"]["message"]
    server.call("/v1/models")
    assert "Restart" in server.call("/health", status=503)["error"]["message"]


def test_latents_go_to_disk_only_where_a_model_has_them(logits, longskim, tiny, tmp_path):
    model, ids, flags = tiny("kimi-k3.1-pro"), np.arange(70), ["--latents-dir", tmp_path / "new"]
    assert logits(model, ids, "fast", *flags).tobytes() == logits(model, ids, "fast").tobytes()
    assert "--latents-dir" in longskim("bench", tiny("qwen3"), *flags, code=2).stderr


@pytest.mark.slow
@pytest.mark.heavy
def test_a_slice_of_four_times_the_cap_gives_the_same_bits_within_it(
    build, logits, longskim, tmp_path
):
    model, ids, out = tmp_path / "model", tmp_path / "ids.safetensors", tmp_path / "streamed"
    longskim("synth", "deepseek-v4-flash", "--size", "slice", "--out", model)
    try:
        shards = list(model.glob("*.safetensors"))
        cap = total_size(shards) // 4
        save_file({"input_ids": np.arange(96)}, ids)
        forget(shards)
        command = [build / "longskim", "logits", model, "--ids", ids, "--out", out]
        process = subprocess.Popen([*command, "--memory", str(cap), "--chunk=32", "--threads=2"])
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        assert 1024 * usage.ru_maxrss + cached_bytes(shards) <= cap
        assert load_file(out)["logits"].tobytes() == logits(model, np.arange(96), "fast").tobytes()
    finally:
        shutil.rmtree(model)
