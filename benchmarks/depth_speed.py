"""Speed at 1M against 4K, and each against its roofline, on the slices. Exits 1 below a target.

The depths take turns within one run of `longskim bench`, on one thread. Figures are medians.
It also times prefill on two threads, and finds the memory that is neither weights nor state.
"""

import argparse
import statistics
import subprocess
import tempfile

from program import PROGRAM, run

# The least decoding speed at 1M ÷ that at 4K: in general, and with AVX2 alone.
KEPT_AT_DEPTH = {
    "kimi-k3.1-pro": (0.85, 0.75),
    "deepseek-v4.1-flash": (0.80, 0.70),
    "glm-5.2": (0.80, 0.70),
    "deepseek-v4-flash": (0.50, 0.35),
}
SHARE_OF_ROOFLINE = {"decode": 0.75, "prefill": 0.55}
TWO_THREADS_OVER_ONE = 1.8
MOST_OTHER_GIB = 1.0

Figure = tuple[str, float, float, bool]  # what was measured, the figure, its target, and if met


def at_least(name: str, figure: float, target: float) -> Figure:
    return name, figure, target, figure >= target


def two_threads_over_one(folder: str, options: argparse.Namespace) -> Figure:
    def speed(threads: int) -> float:
        flags = ["--depth=4K", "--decode=0", "--prefill", options.prefill, "--threads", threads]
        report, _ = run("bench", folder, *flags, "--kernels", options.kernels)
        return float(report["rows"][0]["prefill_tokens_per_s"])

    ratio = statistics.median(speed(2) / speed(1) for _ in range(options.rounds))
    return at_least("prefill, two threads ÷ one", ratio, TWO_THREADS_OVER_ONE)


def measure(preset: str, folder: str, options: argparse.Namespace) -> list[Figure]:
    flags = ["--depth", ",".join(["4K,1M"] * options.rounds), "--kernels", options.kernels]
    flags += ["--threads=1", "--decode=12", f"--prefill={options.prefill}"]
    report, resident = run("bench", folder, *flags)
    print(f"\n{preset}, on {report['processor']} ({report['kernels']})")
    rows = {"4K": report["rows"][::2], "1M": report["rows"][1::2]}
    kept = statistics.median(
        deep["decode_tokens_per_s"] / shallow["decode_tokens_per_s"]
        for shallow, deep in zip(*rows.values(), strict=True)
    )
    least_kept = KEPT_AT_DEPTH[preset]["avx2" in report["kernels"]]
    figures = [at_least("decode, 1M ÷ 4K", kept, least_kept)]
    for phase, target in SHARE_OF_ROOFLINE.items():
        for depth, repeats in rows.items():
            share = statistics.median(
                sum(row[f"{phase}_roofline"].values()) / sum(row[f"{phase}_stages"].values())
                for row in repeats
            )
            figures.append(at_least(f"{phase} at {depth} ÷ roofline", share, target))
    plan, _ = run("plan", folder)
    state = plan["log_bytes_per_token"] * 2**20 + plan["carry_bytes_per_sequence"]
    other = (resident - report["weight_bytes"] - state) / 2**30
    figures.append(("other memory, GiB", other, MOST_OTHER_GIB, other <= MOST_OTHER_GIB))
    return [*figures, two_threads_over_one(folder, options)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="*", default=list(KEPT_AT_DEPTH))
    parser.add_argument("--kernels", default="auto")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--prefill", type=int, default=512)
    options = parser.parse_args()
    missed = False
    for preset in options.presets:
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([PROGRAM, "synth", preset, "--size=slice", "--out", folder], check=True)
            figures = measure(preset, folder, options)
        for name, figure, target, is_met in figures:
            missed |= not is_met
            verdict = "met" if is_met else "MISSED"
            print(f"  {name:28} {figure:5.2f}   {target:.2f} {verdict}", flush=True)
    raise SystemExit(missed)


if __name__ == "__main__":
    main()
