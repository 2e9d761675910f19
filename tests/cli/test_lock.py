"""`longskim pin`, `verify --lock` and `serve --lock`, on folders and on a hub."""

import hashlib
import json
import shutil

import pytest
from conftest import NEEDLE_MODEL, ROOT
from downloading import NAME
from serving import CHAT, user


@pytest.fixture
def model(tiny, tmp_path):
    return shutil.copytree(tiny("qwen3"), tmp_path / "model")


@pytest.fixture
def lock(longskim, model, tmp_path):
    longskim("pin", model, "--lock", tmp_path / "model.lock", "--max-tokens", 6, "--threads", 1)
    return tmp_path / "model.lock"


@pytest.fixture
def changes(longskim, model, lock):
    return lambda: longskim("verify", model, "--lock", lock, "--threads", 1, code=1).stdout


def edit(path, change):
    value = json.loads(path.read_text())
    change(value)
    path.write_text(json.dumps(value))


def flip_a_bit(shard):
    data = bytearray(shard.read_bytes())
    data[len(data) // 4 * 2] ^= 1
    shard.write_bytes(data)


def test_a_lock_has_every_hash_and_verifies_however_it_is_saved(longskim, model, lock):
    text = lock.read_text()
    assert {name: file["sha256"] for name, file in json.loads(text)["files"].items()} == {
        path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in model.iterdir()
    }
    for encoding in ["utf-8", "utf-8-sig", "utf-16"]:
        lock.write_text(text, encoding, newline="\r\n")
        assert longskim("verify", model, "--lock", lock).stdout.endswith("is as pinned\n")


def test_a_lock_of_version_one_opens(longskim, tiny):
    longskim("verify", tiny("qwen3"), "--lock", ROOT / "tests/goldens/qwen3-v1.lock")


def test_a_flipped_bit_names_its_shard(model, changes):
    flip_a_bit(model / "model.safetensors")
    assert "file model.safetensors: had SHA-256" in changes()


def test_a_config_key_is_named_with_the_probes_that_it_moves(model, changes):
    edit(model / "config.json", lambda config: config.update(rope_theta=100, rope_scaling=None))
    said = changes()
    assert "config key rope_theta: was 1000000, is 100" in said and "rope_scaling" not in said
    assert 'probe 1 ("Name an animal' in said and "at token 1," in said


def test_a_changed_tokenizer_gives_other_ids(model, changes):
    def swap(tokenizer):
        ids = tokenizer["model"]["vocab"]
        ids["a"], ids["e"] = ids["e"], ids["a"]

    edit(model / "tokenizer.json", swap)
    said = changes()
    assert "file tokenizer.json" in said and "its prompt has other token ids" in said


def test_a_model_that_no_longer_loads_has_changed(model, changes):
    (model / "generation_config.json").write_text("{}")
    (model / "model.safetensors").unlink()
    (model / "config.json").write_text("{")
    said = changes()
    assert "model.safetensors: is missing" in said and "generation_config.json: is new" in said
    assert "config.json: had" in said and "was not probed" in said


def test_rounding_is_told_from_a_change(longskim, model, lock, changes):
    def shift(nats):
        def apply(pinned):
            for choice in pinned["probes"][0]["reply"][1:]:
                choice["top"] = {token: was + nats for token, was in choice["top"].items()}

        edit(lock, apply)

    shift(0.01)
    assert "as rounding does" in longskim("verify", model, "--lock", lock).stdout
    shift(0.05)
    (line,) = changes().splitlines()[1:]
    assert "probe 1" in line and "at token 2," in line


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["deepseek-v4-flash", "deepseek-v4.1-flash", "kimi-k3.1-pro"])
def test_threads_and_instruction_sets_raise_no_alarm(
    longskim, tiny, tuned_kernels, preset, tmp_path
):
    flags = [tiny(preset), "--lock", tmp_path / "lock"]
    longskim("pin", *flags, "--kernels", "reference")
    for run in range(34):
        kernels = tuned_kernels[run % len(tuned_kernels)]
        longskim(
            "verify", *flags, "--kernels", kernels, "--threads", 1 + run % 5, "--chunk", 8 + run
        )


def test_the_users_probes_are_added(longskim, model, tmp_path):
    probes, lock = tmp_path / "probes.jsonl", tmp_path / "lock"
    pin = ["pin", model, "--lock", lock, "--probes", probes, "--max-tokens", 1]
    probes.write_text('"one"\n\n{"prompt": "two\\nlines"}', "utf-8-sig", newline="\r\n")
    longskim(*pin)
    pinned = lock.read_text()
    assert [probe["prompt"] for probe in json.loads(pinned)["probes"][-2:]] == ["one", "two\nlines"]
    probes.write_text('"one"\n\n{"text": "two"}')
    assert "probes.jsonl, line 3: found" in longskim(*pin, code=2).stderr
    assert lock.read_text() == pinned


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"longskim_lock": 2}, "Use a newer longskim"),
        ({"longskim_lock": None}, "a file that `longskim pin` wrote"),
        ({"files": {"../other": {"size": 1, "sha256": ""}}}, "within the model's folder"),
        ({"files": None, "probes": []}, "expected files or probes"),
    ],
)
def test_a_bad_lock_is_bad_input(longskim, model, lock, change, said):
    edit(lock, lambda pinned: pinned.update(change))
    assert said in longskim("verify", model, "--lock", lock, code=2).stderr


def test_the_hubs_hashes_find_a_swap_and_a_mixed_folder(longskim, tiny, hub, tmp_path):
    shards = {f"model-{i}.safetensors": bytes([i]) * 100 for i in (1, 2)}
    index = {"weight_map": {name: f"./{name}" for name in shards}}  # as some tools write them
    files = shards | {
        "config.json": (tiny("qwen3") / "config.json").read_bytes(),
        "model.safetensors.index.json": json.dumps(index).encode(),
    }
    env = {"HOME": str(tmp_path), "HF_ENDPOINT": hub.url}
    flags = ["--lock", tmp_path / "lock"]
    commit = hub.publish(files)
    longskim("pin", NAME, *flags, "--files-only", env=env)
    assert json.loads((tmp_path / "lock").read_text())["revision"] == commit
    hub.publish(files | {"README.md": b"A new commit, with the same model"})
    assert "the commit was" in longskim("verify", NAME, *flags, env=env).stdout
    files["model-2.safetensors"] = b"x" * 100
    hub.publish(files)
    swapped = longskim("verify", NAME, *flags, env=env, code=1).stdout
    assert not hub.seen("GET .*/model-.*safetensors")
    hub.close()
    longskim("verify", NAME, *flags, env=env, code=3)

    (tmp_path / "mixed").mkdir()
    for name, data in files.items():
        (tmp_path / "mixed" / name).write_bytes(data)
    mixed = longskim("verify", tmp_path / "mixed", *flags, code=1).stdout
    for said in swapped, mixed:
        assert "model-2.safetensors: had SHA-256" in said and "model-1" not in said


def test_a_server_holds_to_its_lock_and_names_its_weights(longskim, serve, tiny, model, lock):
    def fingerprint(folder, *flags):
        server = serve(folder, *flags)
        replies = [
            server.call(CHAT, {"messages": user("Hi"), "max_tokens": 1}),
            server.call("/v1/messages", {"messages": user("Hi"), "max_tokens": 1}),
            server.call("/v1/responses", {"input": "Hi", "max_output_tokens": 1}),
        ]
        server.stop()
        (only,) = {reply["system_fingerprint"] for reply in replies}
        return only

    pinned = fingerprint(model, "--lock", lock)
    assert fingerprint(tiny("qwen3")) == pinned
    flip_a_bit(model / "model.safetensors")
    flags = ["--lock", lock, "--port", 0, "--cache-dir", lock.parent / "cache"]
    assert "model.safetensors: had SHA-256" in longskim("serve", model, *flags, code=1).stderr
    assert fingerprint(model) != pinned


def test_pin_writes_over_a_lock_and_no_other_file(longskim, tmp_path):
    path, probes = tmp_path / "uv.lock", tmp_path / "probes.jsonl"
    pin = ["pin", NEEDLE_MODEL, "--lock", path, "--max-tokens=1"]
    path.write_text("version = 1\n")
    assert "not a lock" in longskim(*pin, code=2).stderr
    assert path.read_text() == "version = 1\n"
    path.unlink()
    probes.write_text('"Why?"\n')
    longskim(*pin, "--probes", probes)
    said = longskim(*pin).stderr
    assert "had probes of your own" in said and "replaced" not in said
    pin[1] = shutil.copytree(NEEDLE_MODEL, tmp_path / "other")
    assert f"pins {NEEDLE_MODEL}, and will be replaced" in longskim(*pin).stderr
