"""The Python reference reads and rounds rightly, and the goldens are what it gives now."""

import pytest

pytest.importorskip("torch")

import torch
from reference import formats
from reference.checkpoint import Checkpoint
from reference.make_goldens import GOLDENS, PRESETS, make_golden
from reference.run import run
from safetensors.torch import load_file


def test_it_rounds_as_torch_casts():
    x = torch.arange(-448 * 1024, 448 * 1024 + 1) / 1024  # with ties, and E4M3's subnormals
    assert torch.equal(formats.round_bf16(x.double()), x.bfloat16().double())
    assert torch.equal(formats.round_float(x.double(), 3, -6), x.to(torch.float8_e4m3fn).double())


def test_int4_is_packed_as_the_compressed_tensors_library_does():
    library = pytest.importorskip("compressed_tensors.compressors")
    codes = torch.randint(-8, 8, (3, 64), generator=torch.manual_seed(0), dtype=torch.int8)
    packed = library.pack_to_int32(codes, num_bits=4)
    assert torch.equal(formats.decode_int4(packed, torch.ones(3, 2)), codes.double())


# The engine's tests fail on a stale golden too, though they do not say that it is stale.
@pytest.mark.parametrize(
    "preset",
    [pytest.param(name, marks=() if name == "qwen3" else pytest.mark.slow) for name in PRESETS],
)
def test_the_golden_is_current(preset, longskim, tmp_path):
    longskim("synth", preset, "--out", tmp_path)
    checkpoint, committed = Checkpoint(tmp_path), load_file(GOLDENS / f"{preset}.safetensors")
    exact = run(checkpoint, committed["input_ids"])
    assert exact.close_calls == []
    torch.testing.assert_close(make_golden(checkpoint, exact), committed, rtol=1e-4, atol=0)
