"""The rows of DeepSeek V4.1's n-gram memory that each token reads."""

import itertools
import math
from pathlib import Path

import numpy as np
import torch
from tokenizers import Regex, Tokenizer, normalizers
from torch import Tensor

from .checkpoint import Config


def token_classes(folder: Path, vocabulary: int) -> list[int]:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    fold = normalizers.Sequence(
        [
            normalizers.NFKD(),
            normalizers.StripAccents(),
            normalizers.Lowercase(),
            normalizers.Replace(Regex("[ \t\r\n]+"), " "),
            normalizers.Replace(Regex("^ $"), "\ue000"),
            normalizers.Strip(),
            normalizers.Replace("\ue000", " "),
        ]
    )
    numbers: dict[str | None, int] = {}
    classes = []
    for token in range(tokenizer.get_vocab_size()):
        text = tokenizer.decode([token], skip_special_tokens=False)
        key = tokenizer.id_to_token(token) if "\ufffd" in text else fold.normalize_str(text) or text
        classes.append(numbers.setdefault(key, len(numbers)))
    return classes + [0] * (vocabulary - len(classes))


def memory_rows(c: Config, classes: list[int], layer: int, ids: Tensor) -> Tensor:
    """[tokens, columns]"""
    longest, heads = c["engram_max_ngram_size"], c["engram_n_heads"]
    primes = (
        n
        for n in itertools.count(c["engram_vocab_size"])
        if all(n % divisor for divisor in range(2, math.isqrt(n) + 1))
    )
    columns = (longest - 1) * heads
    first = c["engram_layer_ids"].index(layer) * columns
    sizes = torch.tensor(list(itertools.islice(primes, first, first + columns)))
    bound = (2**63 - 1) // c["engram_compressed_vocab_size"] // 2
    multipliers = 2 * np.random.default_rng(10007 * layer).integers(0, bound, longest) + 1

    padding = ids.new_full([longest - 1], c["engram_pad_token_id"])
    latest_first = torch.tensor(classes)[torch.cat([padding, ids])].unfold(0, longest, 1).flip(1)
    terms = (latest_first * torch.tensor(multipliers)).unbind(1)
    hashes = torch.stack(list(itertools.accumulate(terms, torch.bitwise_xor))[1:], 1)
    return hashes.repeat_interleave(heads, 1) % sizes + sizes.cumsum(0) - sizes
