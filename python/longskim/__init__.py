"""Runs open long-context reasoning models in this process, on the CPU.

Input that the caller can correct raises ValueError. Calls release the GIL, and Ctrl-C stops them.
"""

import json
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, SupportsIndex

import numpy as np
import numpy.typing as npt

from . import _core  # type: ignore[attr-defined]

__all__ = ["Model", "Piece", "Reply", "load", "plan"]


@dataclass(frozen=True)
class Piece:
    """More of a reply. At least one of the two has text."""

    reasoning: str
    content: str


class Reply(Iterator[Piece]):
    """Computed as it is read. `finish_reason` is "stop" or "length" once all has been."""

    def __init__(self, core: Any) -> None:
        self._core = core
        self._lock = threading.Lock()
        self.finish_reason: str | None = None

    def __next__(self) -> Piece:
        with self._lock:
            while self._core and (piece := self._core.next()):
                if piece.reasoning or piece.content:
                    return Piece(piece.reasoning, piece.content)
            if self._core:
                self.finish_reason = self._core.finish_reason()
        self.close()
        raise StopIteration

    def text(self) -> str:
        """The rest of the answer, without the reasoning."""
        return "".join(piece.content for piece in self)

    def close(self) -> None:
        """Cancels the rest, as dropping the reply does. What was computed stays in the cache."""
        with self._lock:
            if self._core:
                self._core.close()
            self._core = None


def _check_types(kind: type, expected: str, **arguments: object) -> None:
    """The bindings' own TypeError names no argument."""
    for name, value in arguments.items():
        if value is not None and not isinstance(value, kind):
            raise TypeError(f"{name}: found {value!r:.80}, expected {expected}")


def _message(fields: Mapping[str, str]) -> Any:
    _check_types(Mapping, "a dict, in a list of messages", message=fields)
    if not {"role", "content"} <= fields.keys() <= {"role", "content", "reasoning_content"}:
        raise ValueError(
            f"a message has the keys {sorted(fields)}, "
            "expected role, content and perhaps reasoning_content"
        )
    _check_types(str, "a string", **fields)
    return _core.ChatMessage(fields["role"], fields["content"], fields.get("reasoning_content"))


class Model:
    """Made by `load`. Any thread may use it, and replies that are open together share steps."""

    def __init__(self, core: Any) -> None:
        self._core = core

    def chat(
        self,
        messages: str | Iterable[Mapping[str, str]],
        *,
        max_tokens: int | None = None,
        temperature: float | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        effort: str | None = None,
    ) -> Reply:
        """Answers a conversation, or one user's message."""
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        options = _core.ReplyOptions(max_tokens, temperature, top_p, seed, effort)
        return Reply(self._core.chat([_message(fields) for fields in messages], options))

    def generate(
        self,
        prompt: str,
        *,
        max_tokens: int | None = None,
        temperature: float | None = None,
        top_p: float | None = None,
        seed: int | None = None,
    ) -> Reply:
        """Continues plain text, with no chat format."""
        options = _core.ReplyOptions(max_tokens, temperature, top_p, seed, None)
        return Reply(self._core.generate(prompt, options))

    def tokenize(self, text: str) -> list[int]:
        """The spelling of a control token stays ordinary text."""
        return list(self._core.tokenize(text))

    def logits(self, ids: Iterable[SupportsIndex]) -> npt.NDArray[np.float32]:
        """[tokens, vocabulary]: the logits that follow each id."""
        return np.asarray(self._core.logits([token.__index__() for token in ids]))


def _load_options(
    precision: str,
    quantize: str,
    threads: int | None,
    context: int | None,
    memory: int | None,
    folder: str | None = None,
    cache_size: int | None = None,
) -> Any:
    sizes = {"threads": threads, "context": context, "memory": memory, "cache_size": cache_size}
    _check_types(SupportsIndex, "a whole number", **sizes)
    return _core.LoadOptions(precision, quantize, threads, context, memory, folder, cache_size)


def load(
    model: str | os.PathLike[str],
    *,
    precision: Literal["fast", "exact"] = "fast",
    quantize: Literal["none", "int8"] = "none",
    threads: int | None = None,
    context: int | None = None,
    memory: int | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    cache_size: int | None = None,
) -> Model:
    """Loads a folder, or downloads a hub name. Options are the command line's; sizes are bytes."""
    folder = None if cache_dir is None else os.fspath(cache_dir)
    options = _load_options(precision, quantize, threads, context, memory, folder, cache_size)
    return Model(_core.load(os.fspath(model), options))


def plan(
    model: str | os.PathLike[str],
    *,
    precision: Literal["fast", "exact"] = "fast",
    quantize: Literal["none", "int8"] = "none",
    threads: int | None = None,
    context: int | None = None,
    memory: int | None = None,
) -> dict[str, Any]:
    """What `longskim plan --json` gives for a preset, a folder or a hub name."""
    options = _load_options(precision, quantize, threads, context, memory)
    return dict(json.loads(_core.plan_as_json(os.fspath(model), options)))
