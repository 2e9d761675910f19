"""What the families share: products, norms, the roundings of `fast`, and top-k choices."""

import enum
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from .checkpoint import Checkpoint
from .formats import round_bf16, round_int8_blocks, round_integers


class Widths(enum.Enum):
    EXACT = "exact"
    FAST = "fast"  # state at its stored width, and int8 inputs to FP4 matrices
    FAST_BF16 = "fast_bf16"  # also bf16 inputs to BF16 and FP8 matrices, as with avx512-bf16
    FAST_GPU = "fast_gpu"  # state at its stored width, and bf16 inputs to every matrix


class Model(ABC):
    """A choice is a mask [tokens, candidates], named "experts.LAYER" or "keys.LAYER"."""

    def __init__(
        self, checkpoint: Checkpoint, widths: Widths, forced: Mapping[str, Tensor] | None
    ) -> None:
        self.checkpoint = checkpoint
        self.c = checkpoint.config
        self.w = checkpoint.weights
        self.eps: float = self.c["rms_norm_eps"]
        self.widths = widths
        self.fast = widths is not Widths.EXACT
        self.forced = forced
        self.choices: dict[str, Tensor] = {}  # the model's own, even where others are forced
        self.margins: dict[str, Tensor] = {}  # [tokens]: see margin()

    @abstractmethod
    def logits(self, ids: Tensor) -> Tensor:
        """[tokens] -> [tokens, vocabulary]"""

    def input_to(self, name: str, x: Tensor) -> Tensor:
        if self.widths is Widths.FAST_GPU:
            return round_bf16(x)
        if self.fast and name + ".weight" in self.checkpoint.fp4:
            return round_int8_blocks(x)
        if self.widths is Widths.FAST_BF16 and name + ".weight" in self.checkpoint.fits_bf16:
            return round_bf16(x)
        return x

    def linear(self, name: str, x: Tensor) -> Tensor:
        return self.unrounded_linear(name, self.input_to(name, x))

    def unrounded_linear(self, name: str, x: Tensor) -> Tensor:
        return x @ self.w[name + ".weight"].T

    def stored_as_bf16(self, x: Tensor) -> Tensor:
        return round_bf16(x) if self.fast else x

    def unit(self, x: Tensor, eps: float | None = None) -> Tensor:
        return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + (eps or self.eps))

    def norm(self, name: str, x: Tensor, eps: float | None = None) -> Tensor:
        return self.unit(x, eps) * self.w[name + ".weight"]

    def record(self, name: str, chosen: Tensor) -> Tensor:
        self.choices[name] = chosen
        return chosen if self.forced is None else self.forced[name]

    def best(self, name: str, scores: Tensor, k: int) -> Tensor:
        """The k best finite scores of each row. Ties go to the lower index."""
        ranked, order = scores.sort(dim=-1, descending=True, stable=True)
        self.margins[name] = margin(ranked, k)
        best = torch.zeros_like(scores, dtype=torch.bool).scatter(1, order[:, :k], True)
        return best & scores.isfinite()

    def choose(self, name: str, scores: Tensor, k: int) -> Tensor:
        return self.record(name, self.best(name, scores, k))

    def choose_keys(
        self, layer: int, queries: Tensor, keys: Tensor, weights: Tensor, visible: Tensor, k: int
    ) -> Tensor:
        """queries [tokens, heads, width], keys [keys, width], weights [tokens, heads]"""
        if self.fast:
            queries = round_integers(queries, 63)
        scores = (weights[..., None] * (queries @ keys.T).relu()).sum(1)
        return self.choose(f"keys.{layer}", scores.where(visible, -math.inf), k)


def margin(ranked: Tensor, k: int) -> Tensor:
    """The gap between the last score kept and the first dropped, over the row's RMS.

    An indexer's scores are often exactly zero, in any precision. Where the cut falls among those,
    the gap is that from zero to the nearest other score.
    """
    ranked = F.pad(ranked, (0, k + 1), value=-math.inf)
    finite = ranked.isfinite()
    kept, dropped = ranked[:, k - 1], ranked[:, k]
    nearest_to_zero = ranked.abs().where(ranked != 0, math.inf).amin(-1)
    gap = torch.where((kept == 0) & (dropped == 0), nearest_to_zero, kept - dropped)
    rms = (ranked.where(finite, 0).square().sum(-1) / finite.sum(-1)).sqrt()
    return (gap / rms).where(dropped.isfinite(), math.inf)


def causal_mask(tokens: int) -> Tensor:
    return torch.ones(tokens, tokens, dtype=torch.bool).tril()
