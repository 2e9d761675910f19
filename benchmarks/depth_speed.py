"""Speed at 1M against 4K, and each against its roofline, on the slices. Exits 1 below a target.

The depths take turns within one run of `longskim bench`, on one thread. Figures are medians.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path

PROGRAM = Path(__file__).resolve().parents[1] / "build/longskim"

# The least decoding speed at 1M ÷ that at 4K: in general, and with AVX2 alone.
KEPT_AT_DEPTH = {
    "kimi-k3.1-pro": (0.85, 0.75),
    "deepseek-v4.1-flash": (0.80, 0.70),
    "glm-5.2": (0.80, 0.70),
    "deepseek-v4-flash": (0.50, 0.35),
}
SHARE_OF_ROOFLINE = {"decode": 0.75, "prefill": 0.55}


def measure(preset: str, options: argparse.Namespace) -> list[tuple[str, float, float]]:
    """What was measured, the figure, and its target."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([PROGRAM, "synth", preset, "--size=slice", "--out", folder], check=True)
        flags = ["--depth", ",".join(["4K,1M"] * options.rounds), "--kernels", options.kernels]
        flags += ["--threads=1", "--decode=12", f"--prefill={options.prefill}", "--json"]
        report = json.loads(subprocess.check_output([PROGRAM, "bench", folder, *flags]))
    print(f"\n{preset}, on {report['processor']} ({report['kernels']})")
    rows = {"4K": report["rows"][::2], "1M": report["rows"][1::2]}
    kept = statistics.median(
        deep["decode_tokens_per_s"] / shallow["decode_tokens_per_s"]
        for shallow, deep in zip(*rows.values(), strict=True)
    )
    figures = [("decode, 1M ÷ 4K", kept, KEPT_AT_DEPTH[preset]["avx2" in report["kernels"]])]
    for phase, target in SHARE_OF_ROOFLINE.items():
        for depth, repeats in rows.items():
            share = statistics.median(
                sum(row[f"{phase}_roofline"].values()) / sum(row[f"{phase}_stages"].values())
                for row in repeats
            )
            figures.append((f"{phase} at {depth} ÷ roofline", share, target))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="*", default=list(KEPT_AT_DEPTH))
    parser.add_argument("--kernels", default="auto")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--prefill", type=int, default=512)
    options = parser.parse_args()
    missed = False
    for preset in options.presets:
        for name, figure, target in measure(preset, options):
            missed |= figure < target
            verdict = "met" if figure >= target else "MISSED"
            print(f"  {name:28} {figure:5.2f}   {target:.2f} {verdict}", flush=True)
    raise SystemExit(missed)


if __name__ == "__main__":
    main()
