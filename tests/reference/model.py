"""What the families share: products, norms, the roundings of `fast`, and top-k choices."""

import enum
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from .checkpoint import Checkpoint
from .formats import hadamard, round_bf16, round_fp8_run, round_int8_blocks, round_integers

CHAINED_GUESSES = 3


class Widths(enum.Enum):
    EXACT = "exact"
    FAST = "fast"  # state at its stored width, and int8 inputs to FP4 matrices
    FAST_BF16 = "fast_bf16"  # also bf16 inputs to BF16 and FP8 matrices, as with avx512-bf16
    FAST_GPU = "fast_gpu"  # state at its stored width, and bf16 inputs to every matrix
    VENDOR_INDEXER = "vendor_indexer"  # as FAST, but indexers round as their vendor's do


class Model(ABC):
    """A choice is a mask [tokens, candidates], named "experts.N", "keys.N" or "pool.N"."""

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

    def draft_logits(self, ids: Tensor, position: int) -> Tensor | None:
        """The draft layers' guesses, once `position` tokens are fed and the next is known.

        Layers that guess one token at a time are given the true ones as their earlier guesses.
        """
        return None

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

    def in_best_groups(self, layer: int, ranks: Tensor) -> Tensor:
        """Rules out the experts of all but the groups whose best two add up to most."""
        groups = ranks.unflatten(1, (self.c["n_group"], -1))
        kept = self.best(f"groups.{layer}", groups.topk(2).values.sum(-1), self.c["topk_group"])
        return groups.where(kept[..., None], -math.inf).flatten(1)

    def choose_keys(
        self, layer: int, queries: Tensor, keys: Tensor, weights: Tensor, visible: Tensor, k: int
    ) -> Tensor:
        """queries [tokens, heads, width], keys [keys, width], weights [tokens, heads]"""
        scores = self.index_scores(queries, keys, weights)
        return self.choose(f"keys.{layer}", scores.where(visible, -math.inf), k)

    def as_we_index(self, queries: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
        return queries, round_integers(keys)

    def as_vendor_indexes(self, x: Tensor) -> Tensor:
        return round_fp8_run(
            hadamard(F.pad(x, (0, 2 ** math.ceil(math.log2(x.shape[-1])) - x.shape[-1])))
        )

    def index_scores(self, queries: Tensor, keys: Tensor, weights: Tensor) -> Tensor:
        if self.widths is Widths.VENDOR_INDEXER:
            queries, keys = self.as_vendor_indexes(queries), self.as_vendor_indexes(keys)
        elif self.fast:
            queries, keys = self.as_we_index(queries, keys)
            queries = round_integers(queries, 63)
        return (weights[..., None] * (queries @ keys.T).relu()).sum(1)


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


def chained_guesses(
    hidden: Tensor, ids: Tensor, position: int, layer: Callable[[Tensor, Tensor], Tensor]
) -> Tensor:
    """layer(ids, the hidden state before each) gives a row for each. Zeros precede the first."""
    before = torch.cat([torch.zeros_like(hidden[:1]), hidden[:position]])
    for _ in range(CHAINED_GUESSES):
        before = torch.cat([before, layer(ids[: len(before)], before)[-1:]])
    return before[-CHAINED_GUESSES:]


def causal_mask(tokens: int) -> Tensor:
    return torch.ones(tokens, tokens, dtype=torch.bool).tril()
