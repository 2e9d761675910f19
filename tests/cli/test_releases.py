"""The released models' configs and lists of tensors, and their layouts at full size."""

import csv
import json
import re
import resource
import struct
import subprocess

import pytest
from conftest import OUTSIDE_DATA

RELEASES = {
    "deepseek-v3.2": "deepseek-v32",
    "deepseek-v4-flash": "deepseek-v4-flash",
    "deepseek-v4-pro": "deepseek-v4-pro",
    "deepseek-v4.1-flash": "deepseek-v41-flash",
    "glm-5.2": "glm-5.2",
    "kimi-k2.6": None,
    "kimi-k3": "kimi-k3",
    "kimi-k3.1-pro": "kimi-k31-pro",
    "kimi-linear": "kimi-linear",
}

# Of images, of how sure a draft is, and a draft layer's copies of the embedding and the head.
NOT_READ = re.compile(
    r"vision|mm_projector|aligner|^image_|bias_vl|confidence_head|#\.embed_tokens|shared_head\.head"
)


def pattern_of(name):
    return re.sub(r"(?<=\.)(\d+|\{[^}]*\}|[A-Z*])(?=\.)", "#", name)


def kinds_in(folder):
    kinds = set()
    for shard in folder.glob("*.safetensors"):
        with shard.open("rb") as file:
            header = json.loads(file.read(struct.unpack("<Q", file.read(8))[0]))
        header.pop("__metadata__", None)
        kinds |= {(pattern_of(name), t["dtype"], tuple(t["shape"])) for name, t in header.items()}
    return kinds


def kinds_listed(table):
    rows = csv.reader(table.read_text().splitlines(), delimiter="\t")
    return {
        (pattern_of(row[0]), row[1], tuple(map(int, re.findall(r"\d+", row[2]))))
        for row in rows
        if len(row) > 2 and row[1].isupper() and not NOT_READ.search(pattern_of(row[0]))
    }


@pytest.mark.heavy
@pytest.mark.parametrize(
    "preset", [pytest.param(p, marks=[pytest.mark.slow] if "k3" in p else []) for p in RELEASES]
)
def test_a_full_checkpoint_verifies_and_has_the_released_tensors(preset, longskim, build, tmp_path):
    longskim("synth", preset, "--size", "full", "--out", tmp_path)
    subprocess.run(
        [build / "longskim", "verify", tmp_path],
        check=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30)),
    )
    if RELEASES[preset] is None:
        return
    release = OUTSIDE_DATA / "models" / RELEASES[preset]
    if not release.is_dir():
        pytest.skip(f"there is no description of the release in {release}")
    assert kinds_in(tmp_path) == kinds_listed(release / "tensors.tsv")
    (tmp_path / "config.json").write_bytes((release / "config.json").read_bytes())
    assert longskim("verify", tmp_path).stderr == ""
