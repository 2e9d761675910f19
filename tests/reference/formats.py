"""Number formats, from their definitions. Rounding is to the nearest value, ties to even."""

import math

import torch
from torch import Tensor

FP4_VALUES = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
FP4_BLOCK = 32


def decode_scales(scales: Tensor) -> Tensor:
    if scales.dtype == torch.float32:
        return scales.double()
    return torch.exp2(scales.view(torch.uint8).double() - 127)  # E8M0


def decode_fp4(packed: Tensor, scales: Tensor) -> Tensor:
    """[rows, cols / 2] bytes, even columns in low nibbles, and [rows, cols / 32] scales."""
    pairs = packed.view(torch.uint8).long()
    codes = torch.stack([pairs & 15, pairs >> 4], -1).flatten(1)
    return FP4_VALUES[codes] * decode_scales(scales).repeat_interleave(FP4_BLOCK, 1)


def decode_int4(packed: Tensor, scales: Tensor) -> Tensor:
    """[rows, cols / 8] words, the first column in the lowest bits, and [rows, cols / 32] scales."""
    codes = packed.long()[..., None] >> torch.arange(0, 32, 4) & 15
    return (codes.flatten(1) - 8) * scales.double().repeat_interleave(FP4_BLOCK, 1)


def decode_fp8(values: Tensor, scales: Tensor, block: tuple[int, int]) -> Tensor:
    """One scale for each block. Blocks at the edges may be short."""
    rows, cols = (torch.arange(values.shape[axis]) // block[axis] for axis in (0, 1))
    return values.double() * decode_scales(scales)[rows][:, cols]


def hadamard(x: Tensor) -> Tensor:
    size = x.shape[-1]
    signs = [[(-1.0) ** (i & j).bit_count() for j in range(size)] for i in range(size)]
    return x @ x.new_tensor(signs) / math.sqrt(size)


def round_float(x: Tensor, mantissa_bits: int, smallest_exponent: int) -> Tensor:
    """Below 2^smallest_exponent the values are subnormal. Callers keep x from overflowing."""
    exponent = x.abs().log2().floor().clamp(min=smallest_exponent)
    step = torch.exp2(exponent - mantissa_bits)
    return (x / step).round() * step


def largest(x: Tensor) -> Tensor:
    return x.abs().amax(-1, keepdim=True)


def power_of_two_at_least(x: Tensor) -> Tensor:
    return x.log2().ceil().exp2()


def round_bf16(x: Tensor) -> Tensor:
    return round_float(x, 7, -126)


def round_integers(x: Tensor, limit: int = 127) -> Tensor:
    """Each row becomes whole numbers from -limit to limit, times one scale."""
    scale = (largest(x) / limit).clamp(min=2.0**-126)
    return (x / scale).round() * scale


def round_int8_blocks(x: Tensor) -> Tensor:
    return round_integers(x.unflatten(-1, (-1, FP4_BLOCK))).flatten(-2)


def round_fp8_run(x: Tensor) -> Tensor:
    """E4M3 with one power-of-two scale."""
    scale = power_of_two_at_least(largest(x).clamp(min=1e-4) / 448)
    return round_float(x / scale, 3, -6) * scale


def round_fp8_row(x: Tensor, tail: int) -> Tensor:
    """Runs of 64 in FP8, then `tail` values in bf16."""
    narrow = x.shape[-1] - tail
    parts = [round_fp8_run(x[..., i : min(i + 64, narrow)]) for i in range(0, narrow, 64)]
    return torch.cat([*parts, round_bf16(x[..., narrow:])], -1)


def round_fine_fp4_row(x: Tensor) -> Tensor:
    """E2M1 with an E4M3 scale for each run of 16."""
    runs = x.unflatten(-1, (-1, 16))
    scale = round_float((largest(runs) / 6).clamp(2.0**-9, 448), 3, -6)
    return (round_float((runs / scale).clamp(-6, 6), 1, 0) * scale).flatten(-2)


def round_fp4_row(x: Tensor, spread: float = 8) -> Tensor:
    """E2M1 with a power-of-two scale for each block, within `spread` of the row's largest."""
    blocks = x.unflatten(-1, (-1, FP4_BLOCK))
    scale = power_of_two_at_least(largest(blocks) / 6)
    scale = scale.maximum(scale.amax(-2, keepdim=True) / spread).clamp(min=2.0**-125)
    return (round_float(blocks / scale, 1, 0) * scale).flatten(-2)
