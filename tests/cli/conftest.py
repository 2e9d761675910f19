"""Tests in this folder run the built program, as a user would."""

import functools
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from downloading import MODEL, NAME, UNREAD, User
from mock_endpoint import MockEndpoint
from mock_hub import MockHub
from safetensors.numpy import load_file, save_file
from serving import Scripted, Server

ROOT = Path(__file__).resolve().parents[2]
OUTSIDE_DATA = ROOT.parent / "shared/data"
NEEDLE_MODEL = ROOT / "examples/needle-model"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


def download(name, weights=False):
    """The folder of a hub model's config and tokenizer. Skips the test if it cannot be had."""
    hub = pytest.importorskip("huggingface_hub")
    patterns = ["config.json", "tokenizer*.json", *(["model.safetensors"] if weights else [])]
    try:
        return Path(hub.snapshot_download(name, allow_patterns=patterns))
    except Exception as error:
        pytest.skip(f"cannot download {name}: {type(error).__name__}")


def pytest_addoption(parser):
    parser.addoption("--build", default=str(ROOT / "build"), help="the CMake build folder")


@pytest.fixture(autouse=True)
def caches(tmp_path_factory):
    """Gives each test a prefix cache of its own. Downloads still go to the user's."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    os.environ.setdefault("HF_HOME", str(usual / "huggingface"))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("caches"))


@pytest.fixture(scope="session")
def build(request):
    return Path(request.config.getoption("--build")).resolve()


@pytest.fixture(scope="session")
def longskim(build):
    """Runs the program and checks its exit code. `env` replaces the whole environment."""

    def run(*args, code=0, stdin=b"", env=None, cwd=None):
        done = subprocess.run(
            [build / "longskim", *map(str, args)],
            input=stdin,
            capture_output=True,
            env=os.environ if env is None else env,
            cwd=cwd,
            timeout=1200,
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode(errors="replace")
        assert code is None or done.returncode == code, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def tuned_kernels(longskim):
    """Each set that this processor can run. The slow "reference" is among them only if alone."""
    offered = re.search(r"--kernels \S*\{auto,(\S+)\}", longskim("logits", "--help").stdout)
    return offered[1].removesuffix(",reference").split(",")


@pytest.fixture(scope="session")
def tiny(longskim, tmp_path_factory):
    """The folder of a preset's tiny checkpoint, which is not to be changed."""

    @functools.cache
    def make(preset):
        folder = tmp_path_factory.mktemp(preset)
        longskim("synth", preset, "--out", folder)
        return folder

    return make


@pytest.fixture
def servers():
    """Stops the servers that a test appends, and checks that each ends cleanly."""
    started = []
    yield started
    for server in started:
        server.stop()


@pytest.fixture
def serve(build, tmp_path, servers):
    def start(model, *flags, **options):
        command = [build / "longskim", "serve", model, "--port=0", "--threads=1"]
        command += ["--cache-dir", tmp_path / "cache", *flags]
        servers.append(Server(command, tmp_path / f"log{len(servers)}", **options))
        return servers[-1]

    return start


@pytest.fixture
def scripted(build, tiny, tmp_path, servers):
    def start(preset, chat_format):
        servers.append(Scripted(build, tiny(preset), chat_format, tmp_path))
        return servers[-1]

    return start


@pytest.fixture
def logits(longskim, tmp_path):
    """The program's logits after each of some ids: a NumPy array [tokens, vocabulary]."""

    def run(model, ids, precision, *flags):
        ids_file, out = tmp_path / "ids.safetensors", tmp_path / "logits.safetensors"
        save_file({"input_ids": np.asarray(ids)}, ids_file)
        longskim("logits", model, "--ids", ids_file, "--out", out, "--precision", precision, *flags)
        return load_file(out)["logits"]

    return run


@pytest.fixture
def endpoint():
    mock = MockEndpoint()
    yield mock
    mock.close()


@pytest.fixture
def hub():
    hub = MockHub(NAME)
    yield hub
    hub.close()


@pytest.fixture
def commit(hub):
    return hub.publish(MODEL | UNREAD)


@pytest.fixture
def user(longskim, build, hub, commit, tmp_path):
    (tmp_path / "home").mkdir()
    user = User(longskim, build, hub, tmp_path / "home")
    yield user
    for process in user.processes:
        process.kill()
        process.communicate()
