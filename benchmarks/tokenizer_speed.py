"""Sets `longskim tokenize` beside the `tokenizers` library on one thread. Exits 1 if it is slower.

Our time is that of the whole program less its time on no text, so it includes printing the ids.
"""

import argparse
import os
import random
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from program import PROGRAM
from tokenizers import Tokenizer

ROOT = Path(__file__).resolve().parents[1]
LENGTH = 1 << 20  # characters


def texts() -> dict[str, str]:
    code = "".join(path.read_text("utf-8") for path in sorted(ROOT.glob("src/**/*.cc")))
    chance = random.Random(0)
    return {
        "source code": code[:LENGTH],
        "random words": "".join(chance.choices("abcdefghijklmnopqrstuvwxyz    ", k=LENGTH)),
        "random Chinese": "".join(chr(chance.randrange(0x4E00, 0x5E00)) for _ in range(LENGTH)),
        "one letter": "a" * LENGTH,
        "spaces": " " * LENGTH,
    }


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="of a model with a tokenizer.json")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    peer = Tokenizer.from_file(str(options.folder / "tokenizer.json"))

    def ours(text: str) -> float:
        command = [PROGRAM, "tokenize", options.folder]
        run = partial(subprocess.run, command, stdout=subprocess.DEVNULL, check=True)
        return seconds(partial(run, input=text.encode())) - seconds(partial(run, input=b""))

    print(f"{'':16} {'speed ÷ theirs':>14} {'time for 8 times the text ÷ 8':>30}")
    slowest = float("inf")
    for name, text in texts().items():
        ratios, growths = [], []
        for _ in range(options.rounds):
            own = ours(text)
            ratios.append(seconds(partial(peer.encode_batch_fast, [text])) / own)
            growths.append(ours(text * 8) / 8 / own)
        slowest = min(slowest, ratio := statistics.median(ratios))
        print(f"{name:16} {ratio:14.2f} {statistics.median(growths):30.2f}", flush=True)
    raise SystemExit(slowest < 1)


if __name__ == "__main__":
    main()
