"""Starts `longskim serve` on loopback, for the benchmarks that load it."""

import contextlib
import http.client
import json
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from program import PROGRAM

SILENCE_SECONDS = 600  # any longer is a hang


@dataclass
class Server:
    pid: int
    port: int

    def send(self, path: str, body: Any = None) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=SILENCE_SECONDS)
        data = json.dumps(body) if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, data)
        return connection

    def call(self, path: str, body: Any = None) -> bytes:
        with contextlib.closing(self.send(path, body)) as connection:
            response = connection.getresponse()
            text = response.read()
        if response.status != 200:
            raise RuntimeError(f"{path}: {response.status} {text!r}")
        return text

    def metric(self, name: str) -> float:
        return float(re.findall(rf"^{name}\{{.*\}} (\S+)", self.call("/metrics").decode(), re.M)[0])

    def status(self, name: str) -> int:
        """A count from the process's status. Memory is in KiB."""
        return int(re.findall(rf"{name}:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[0])


def tiny_model(preset: str, folder: Path) -> Path:
    subprocess.run([PROGRAM, "synth", preset, "--out", folder], check=True, capture_output=True)
    return folder


@contextlib.contextmanager
def serving(model: Path, *flags: str) -> Iterator[Server]:
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen([PROGRAM, "serve", model, "--port=0", *flags], stderr=log)
        said = Path(log.name).read_bytes
        try:
            while process.poll() is None and not (at := re.findall(rb"http://\S+:(\d+)", said())):
                time.sleep(0.02)
            if process.poll() is None:
                yield Server(process.pid, int(at[0]))
        finally:
            process.terminate()
            if process.wait(SILENCE_SECONDS) != 0:
                raise RuntimeError(f"the server exited {process.returncode}: {said()[-2000:]!r}")
