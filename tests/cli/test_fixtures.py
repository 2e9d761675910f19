"""Checkpoints from outside the repository, with the logits that other implementations give."""

import numpy as np
import pytest
from conftest import OUTSIDE_DATA
from safetensors.numpy import load_file

NAMES = ["llama", "qwen3", "deepseek-v4", "deepseek-v4-fp4", "kimi-linear", "kimi-k3", "kimi-k31"]
NAMES += ["deepseek-v3", "deepseek-v32", "deepseek-v32-fp8", "glm-5.2"]
NAMES += ["deepseek-v41", "deepseek-v41-fp4"]


@pytest.fixture(params=NAMES)
def folder(request):
    folder = OUTSIDE_DATA / "fixtures" / request.param
    if not folder.is_dir():
        pytest.skip(f"there is no fixture in {folder}")
    return folder


def check_exact(logits, folder, kernels):
    expected = load_file(folder / "expected.safetensors")
    found = logits(folder, expected["input_ids"], "exact", "--kernels", kernels)
    assert found.shape == expected["logits"].shape
    error = np.abs(found - expected["logits"]).max()
    print(f"{folder.name}, {kernels}: largest error {error:.1e}")
    assert error <= 1e-3, kernels


def test_tuned_kernels(folder, logits, tuned_kernels):
    for kernels in tuned_kernels:
        check_exact(logits, folder, kernels)


@pytest.mark.heavy
@pytest.mark.slow
def test_reference_kernels(folder, logits):
    check_exact(logits, folder, "reference")


def test_python_reference(folder):
    torch = pytest.importorskip("torch")
    from reference.checkpoint import Checkpoint
    from reference.run import run

    expected = load_file(folder / "expected.safetensors")
    found = run(Checkpoint(folder), torch.tensor(expected["input_ids"])).logits
    assert np.abs(found.numpy() - expected["logits"]).max() <= 2e-4


@pytest.mark.parametrize("folder", ["deepseek-v41", "deepseek-v41-fp4"], indirect=True)
def test_python_reference_drafts_as_the_vendor_does(folder):
    torch = pytest.importorskip("torch")
    from reference.checkpoint import Checkpoint
    from reference.run import draft_logits

    ids = torch.tensor(load_file(folder / "expected.safetensors")["input_ids"])
    extra = load_file(folder / "extra.safetensors")
    for last_fed, expected in zip(extra["draft_positions"], extra["draft_logits"], strict=True):
        found = draft_logits(Checkpoint(folder), ids, last_fed + 1)
        assert np.abs(found.numpy() - expected).max() <= 2e-4
