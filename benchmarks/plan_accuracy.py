"""Sets `longskim plan` beside what `longskim bench` then measures, on each preset's slice."""

import argparse
import statistics
import subprocess
import tempfile

from program import PROGRAM, run

PRESETS = ["deepseek-v3.2", "deepseek-v4-flash", "deepseek-v4-pro", "deepseek-v4.1-flash"]
PRESETS += ["glm-5.2", "kimi-k2.6", "kimi-linear", "kimi-k3", "kimi-k3.1-pro"]
DEPTHS = [4 << 10, 128 << 10, 1 << 20]


def compare(folder: str, depth: int, chunk: int) -> list[float]:
    """Measured ÷ planned: resident memory, decode and prefill."""
    flags = [folder, "--context", depth, "--chunk", chunk]
    plan, _ = run("plan", *flags)
    bench, resident = run("bench", *flags, "--depth", depth, "--prefill", chunk, "--decode", 12)
    planned, measured = plan["speeds"][-1], bench["rows"][0]
    speeds = [f"{phase}_tokens_per_s" for phase in ("decode", "prefill")]
    return [resident / plan["peak_bytes"], *(measured[key] / planned[key] for key in speeds)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="*", default=PRESETS)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--chunk", type=int, default=512, help="also the prefill that is timed")
    options = parser.parse_args()
    print("Measured ÷ planned. Targets: 0.9 to 1 for memory, and 0.75 to 1.25 for speed.")
    print(f"{'slice':20} {'depth':>8} {'memory':>8} {'decode':>8} {'prefill':>8}")
    for preset in options.presets:
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([PROGRAM, "synth", preset, "--size=slice", "--out", folder], check=True)
            limit = run("plan", folder)[0]["context"]
            for depth in sorted({min(depth, limit) for depth in DEPTHS}):
                rounds = [compare(folder, depth, options.chunk) for _ in range(options.rounds)]
                ratios = [statistics.median(column) for column in zip(*rounds, strict=True)]
                print(f"{preset:20} {depth:8}", *(f"{ratio:8.3f}" for ratio in ratios), flush=True)


if __name__ == "__main__":
    main()
