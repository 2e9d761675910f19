"""Checks that ten times the input costs about ten times the time and memory, model work aside."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from local_server import serving, tiny_model
from program import PROGRAM

PRESETS = [
    "deepseek-v3.2",
    "deepseek-v4-flash",
    "deepseek-v4.1-flash",
    "glm-5.2",
    "kimi-k2.6",
    "kimi-k3.1-pro",
    "qwen3",
]
MOST_GROWTH = 20
ROUNDS = 5
QUESTION = [{"role": "user", "content": "Why?"}]

Cost = tuple[float, float]  # seconds, and KiB at the peak


def schema(properties: int) -> dict[str, Any]:
    fields = {f"field{i}": {"type": "string", "description": "A field"} for i in range(properties)}
    return {"type": "object", "properties": fields, "required": list(fields)[::2]}


def with_messages(turns: int) -> dict[str, Any]:
    messages: list[dict[str, Any]] = list(QUESTION)
    for i in range(turns):
        call = {"id": f"c{i}", "function": {"name": "f", "arguments": '{"field0": "x"}'}}
        messages.append({"role": "assistant", "reasoning_content": "Hm.", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{i}", "content": "A result. " * 20})
    return {"messages": messages}


def with_tools(count: int) -> dict[str, Any]:
    tools = [{"function": {"name": f"f{i}", "parameters": schema(4)}} for i in range(count)]
    return {"messages": QUESTION, "tools": tools, "tool_choice": "required"}


def with_schema(properties: int) -> dict[str, Any]:
    tool = {"function": {"name": "f", "parameters": schema(properties)}}
    return {"messages": QUESTION, "tools": [tool], "tool_choice": "required"}


def with_bytes(count: int) -> dict[str, Any]:
    return {"messages": [{"role": "user", "content": "Some words here." * (count // 16)}]}


# Each with a size that is large, but usual for a coding agent.
REQUESTS: dict[str, tuple[Callable[[int], dict[str, Any]], int]] = {
    "messages": (with_messages, 500),
    "tools": (with_tools, 50),
    "schema": (with_schema, 500),
    "prompt bytes": (with_bytes, 400_000),
}


def cost_of_request(model: Path, request: dict[str, Any]) -> Cost:
    """A request that is too long for the context is read, rendered and encoded, and no more."""
    body = json.dumps(request).encode()
    with serving(model, "--cache-size=0", "--context=64", "--threads=1") as server:
        idle = server.status("VmHWM")
        times = []
        for round_number in range(ROUNDS):
            start = time.perf_counter()
            reply = server.send("/v1/chat/completions", body).getresponse().read()
            times.append(time.perf_counter() - start)
            if b"too long" not in reply:
                raise RuntimeError(reply)
            if round_number == 0:
                peak = server.status("VmHWM") - idle
    return min(times), peak


def cost_of_files(model: Path, count: int) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        for i in range(count):
            path = Path(folder, f"part{i % 50}", f"file{i}.txt")
            path.parent.mkdir(exist_ok=True)
            path.write_text("A line of a file.\n" * 50)
        command = [str(PROGRAM), "run", str(model), "Why?", "-f", folder, "--context=64"]
        costs = []
        for _ in range(ROUNDS):
            with subprocess.Popen(
                [*command, "--cache-size=0"], stdin=subprocess.DEVNULL, stderr=subprocess.PIPE
            ) as process:
                said = process.stderr.read() if process.stderr else b""
                usage = os.wait4(process.pid, 0)[2]
            if b"expected at most 64" not in said:
                raise RuntimeError(said)
            costs.append((usage.ru_utime + usage.ru_stime, usage.ru_maxrss))
    return min(costs)


def report(name: str, usual: Cost, tenfold: Cost) -> bool:
    time_growth, memory_growth = tenfold[0] / usual[0], tenfold[1] / usual[1]
    print(f"{name:36} time ×{time_growth:.1f} to {tenfold[0]:.3f} s, ", end="")
    print(f"memory ×{memory_growth:.1f} to {tenfold[1] / 1024:.0f} MiB")
    return max(time_growth, memory_growth) <= MOST_GROWTH


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="*", default=PRESETS)
    holds = True
    with tempfile.TemporaryDirectory() as temporary:
        for preset in parser.parse_args().presets:
            model = tiny_model(preset, Path(temporary, preset))
            for name, (make, size) in REQUESTS.items():
                costs = [cost_of_request(model, make(times * size)) for times in (1, 10)]
                holds &= report(f"{preset}: {name}", *costs)
        holds &= report("files", cost_of_files(model, 2000), cost_of_files(model, 20_000))
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main())
