"""Rewrites tests/goldens/, from the checkpoints that `longskim synth PRESET` writes.

    python -m tests.reference.make_goldens build/longskim

A golden holds:
    input_ids             I32 [tokens]
    logits                F32 [tokens, vocabulary / 16]: row t has columns t % 16, t % 16 + 16, ...
    experts.N, keys.N,    U8  [tokens, bytes]: what layer N chose, a bit a candidate, lowest first
    pool.N
    draft_logits          F32 [guesses, vocabulary]: of the draft layers, after 139 tokens
    fast, fast_bf16,      F32 [3]: with those choices forced and values rounded to these widths, the
    fast_gpu,             RMS and the largest error of those logits, and how many of the chosen
    vendor_indexer        keys the indexers would have missed
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor

from .checkpoint import Checkpoint
from .model import Widths
from .run import Result, draft_logits, run, run_on_safe_tokens

GOLDENS = Path(__file__).resolve().parents[1] / "goldens"
PRESETS = [
    "llama",
    "qwen3",
    "deepseek-v3.2",
    "deepseek-v4-flash",
    "deepseek-v4-pro",
    "deepseek-v4.1-flash",
    "kimi-k2.6",
    "kimi-linear",
    "kimi-k3",
    "kimi-k3.1-pro",
    "glm-5.2",
    "ling-3.0-tiny",
]
TOKENS = 403  # past every top-k and window, a page of 256, and three groups of 128
COLUMN_STRIDE = 16
DRAFT_POSITION = 139


def kept_columns(logits: Tensor) -> Tensor:
    return torch.stack([row[t % COLUMN_STRIDE :: COLUMN_STRIDE] for t, row in enumerate(logits)])


def pack_bits(mask: Tensor) -> Tensor:
    bits = F.pad(mask, (0, -mask.shape[1] % 8)).unflatten(1, (-1, 8))
    return (bits * 2 ** torch.arange(8)).sum(-1).to(torch.uint8)


def rounding_errors(checkpoint: Checkpoint, exact: Result, widths: Widths) -> Tensor:
    rounded = run(checkpoint, exact.ids, widths, forced=exact.choices)
    error = kept_columns(rounded.logits - exact.logits)
    missed_keys = sum(
        int((chosen & ~rounded.choices[name]).sum())
        for name, chosen in exact.choices.items()
        if name.startswith("keys.")
    )
    return torch.tensor([error.square().mean().sqrt(), error.abs().max(), missed_keys]).float()


def make_golden(checkpoint: Checkpoint, exact: Result) -> dict[str, Tensor]:
    golden = {"input_ids": exact.ids, "logits": kept_columns(exact.logits).float()}
    for name, chosen in exact.choices.items():
        golden[name] = pack_bits(chosen)
    for widths in (Widths.FAST, Widths.FAST_BF16, Widths.FAST_GPU, Widths.VENDOR_INDEXER):
        golden[widths.value] = rounding_errors(checkpoint, exact, widths)
    if (drafts := draft_logits(checkpoint, exact.ids, DRAFT_POSITION)) is not None:
        golden["draft_logits"] = drafts.float()
    return golden


def main() -> None:
    parser = argparse.ArgumentParser(description="Rewrites tests/goldens/.")
    parser.add_argument("program", type=Path, help="the built longskim")
    parser.add_argument("presets", nargs="*", default=PRESETS, help="by default, all")
    arguments = parser.parse_args()
    program = arguments.program.resolve()
    torch.set_num_threads(1)
    for preset in arguments.presets:
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([program, "synth", preset, "--out", folder], check=True)
            checkpoint = Checkpoint(Path(folder))
            golden = make_golden(checkpoint, run_on_safe_tokens(checkpoint, TOKENS, seed=0))
        save_file(golden, GOLDENS / f"{preset}.safetensors")
        print(preset, {name: golden[name].tolist() for name in golden if name.startswith("fast")})


if __name__ == "__main__":
    main()
