"""A model on the mock hub, and a user who downloads it."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
from mock_hub import file_hash

NAME = "maker/tiny-1.0"
INDEX = "model.safetensors.index.json"
SHARD, OTHER_SHARD = "model-1-of-2.safetensors", "model 2+of#2.safetensors"
SHARD_BYTES = f"storage GET .*/{SHARD}"


def index_of(*shards):
    return json.dumps({"weight_map": {f"t{i}": name for i, name in enumerate(shards)}}).encode()


MODEL = {
    "config.json": b'{"model_type": "tiny"}',
    "tokenizer.json": b'{"model": {}}',
    "chat_template.jinja": b"",
    "encoding/encoding_dsv4.py": b"BOS = '<s>'\n",
    INDEX: index_of(SHARD, OTHER_SHARD, SHARD),
    SHARD: random.Random(1).randbytes(300_000),
    OTHER_SHARD: random.Random(2).randbytes(200_000),
}
UNREAD = {"README.md": b"# Tiny", "modeling.py": b"pass", "spare.safetensors": b"unused"}
NEWER = MODEL | {"config.json": b'{"model_type": "newer"}', SHARD: b"retrained"}


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


class User:
    """Someone with an empty home folder, whose hub is the mock."""

    def __init__(self, longskim, build, hub, home):
        self._longskim, self._program = longskim, build / "longskim"
        self.home = home
        self.env = {"HOME": str(home), "HF_ENDPOINT": hub.url}
        self.cache = home / ".cache/huggingface/hub"
        self.repository = self.cache / "models--maker--tiny-1.0"
        self.said = ""
        self.processes = []

    def download(self, *flags, model=NAME, code=0, **env):
        """Returns the folder that was printed, and keeps standard error in `said`."""
        done = self._longskim(
            "download", model, *flags, code=code, env=self.env | env, cwd=self.home
        )
        self.said = done.stderr
        assert (done.stdout == "") == (code != 0)
        return Path(done.stdout.removesuffix("\n"))

    def start(self, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, **env):
        command = [self._program, "download", NAME]
        streams = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": stderr}
        self.processes.append(subprocess.Popen(command, env=self.env | env, text=True, **streams))
        return self.processes[-1]

    def python(self, script, **env):
        """Runs huggingface_hub, imported as `hf`, and returns what the script printed."""
        pytest.importorskip("huggingface_hub")
        done = subprocess.run(
            [sys.executable, "-c", f"import huggingface_hub as hf\n{script}"],
            env=self.env | {"HF_HUB_DISABLE_XET": "1", "HF_HUB_DISABLE_TELEMETRY": "1"} | env,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def blob(self, path):
        return self.repository / "blobs" / file_hash(path, MODEL[path])

    def partial(self, path):
        return Path(f"{self.blob(path)}.longskim.incomplete")

    def leave_partial(self, path, data):
        self.partial(path).parent.mkdir(parents=True)
        self.partial(path).write_bytes(data)

    def leave_foreign_snapshot(self, commit, paths):
        """What a client that keeps no list of the commit's files leaves."""
        folder = self.repository / "snapshots" / commit
        for path in paths:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(MODEL[path])
        (self.repository / "refs").mkdir()
        (self.repository / "refs/main").write_text(commit)
        return folder
