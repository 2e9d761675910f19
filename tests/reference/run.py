"""Runs a checkpoint of any family, and finds tokens on which float32 makes the same choices."""

import random
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from .checkpoint import Checkpoint
from .deepseek_v3 import DeepseekV3
from .deepseek_v4 import DeepseekV4
from .deepseek_v41 import DeepseekV41
from .kimi import Kimi
from .ling import Ling
from .llama import Llama
from .model import Model, Widths

FAMILIES: dict[str, type[Model]] = {
    "llama": Llama,
    "qwen3": Llama,
    "deepseek_v3": DeepseekV3,
    "deepseek_v32": DeepseekV3,
    "glm_moe_dsa": DeepseekV3,
    "deepseek_v4": DeepseekV4,
    "deepseek_v41_text": DeepseekV41,
    "kimi_k2": DeepseekV3,
    "kimi_linear": Kimi,  # as the text_config of K3 and K3.1 says too
    "bailing_hybrid": Ling,
}

SAFE_MARGIN = 1e-4  # float32 moves a score by about 1e-6 of its row's RMS


@dataclass
class Result:
    ids: Tensor
    logits: Tensor
    choices: dict[str, Tensor]
    close_calls: list[int]  # the positions with a top-k that float32 might decide otherwise


def run(
    checkpoint: Checkpoint,
    ids: Tensor,
    widths: Widths = Widths.EXACT,
    forced: Mapping[str, Tensor] | None = None,
) -> Result:
    model = FAMILIES[checkpoint.config["model_type"]](checkpoint, widths, forced)
    logits = model.logits(ids.long())
    close = torch.zeros_like(ids, dtype=torch.bool)
    for margins in model.margins.values():
        close |= margins < SAFE_MARGIN
    return Result(ids, logits, model.choices, close.nonzero().flatten().tolist())


def draft_logits(checkpoint: Checkpoint, ids: Tensor, position: int) -> Tensor | None:
    model = FAMILIES[checkpoint.config["model_type"]](checkpoint, Widths.EXACT, None)
    return model.draft_logits(ids.long(), position)


def run_on_safe_tokens(checkpoint: Checkpoint, count: int, seed: int) -> Result:
    """Few whole draws are free of close calls, so only the tokens that have one are drawn again."""
    rng = random.Random(seed)
    ids = torch.zeros(count, dtype=torch.int32)
    to_draw = list(range(count))
    for _ in range(100):
        for position in to_draw:
            ids[position] = rng.randrange(checkpoint.config["vocab_size"])
        result = run(checkpoint, ids)
        to_draw = result.close_calls
        if not to_draw:
            return result
    raise RuntimeError(f"positions {to_draw} still have close calls")
