"""Times `longskim pin --files-only` on a cold model folder, in turns with reads of it."""

import argparse
import mmap
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from program import PROGRAM


def read(shard: Path, flags: int) -> None:
    block = mmap.mmap(-1, 4 << 20, flags=mmap.MAP_PRIVATE)
    block.madvise(mmap.MADV_HUGEPAGE)
    with open(os.open(shard, flags), "rb", buffering=0) as file:
        while file.readinto(block) == len(block):
            pass


def read_together(shards: list[Path], flags: int) -> None:
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda shard: read(shard, flags), shards))


def pin(model: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [str(PROGRAM), "pin", str(model), "--files-only", "--lock", f"{folder}/lock"]
        subprocess.run(command, check=True, capture_output=True)


def cold_gigabytes_per_s(shards: list[Path], work: Callable[[], None]) -> float:
    for shard in shards:
        with shard.open("rb") as file:
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    start = time.perf_counter()
    work()
    return sum(shard.stat().st_size for shard in shards) / (time.perf_counter() - start) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    shards = sorted(options.model.glob("*.safetensors"))
    ratios = []
    for _ in range(options.rounds):
        plain = cold_gigabytes_per_s(shards, lambda: read_together(shards, os.O_RDONLY))
        direct = cold_gigabytes_per_s(shards, lambda: read_together(shards, os.O_DIRECT))
        hashed = cold_gigabytes_per_s(shards, lambda: pin(options.model))
        print(f"GB/s: plain read {plain:.2f}, direct read {direct:.2f}, hashing {hashed:.2f}")
        ratios.append((hashed / plain, hashed / direct))
    of_plain, of_direct = map(statistics.median, zip(*ratios, strict=True))
    print(f"median hashing ÷ plain read: {of_plain:.2f}; ÷ direct read: {of_direct:.2f}")


if __name__ == "__main__":
    main()
