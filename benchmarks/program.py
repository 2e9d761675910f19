"""The program that the benchmarks time, where `make` builds it."""

from pathlib import Path

PROGRAM = Path(__file__).resolve().parents[1] / "build/longskim"
