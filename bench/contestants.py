"""Ways to time one run of something, each in a process of its own."""

import json
import math
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
BUILD = HERE.parent / "build"


@dataclass
class Measurement:
    seconds: float
    peak_mib: float = math.nan
    output: str = ""


Contestant = Callable[[], Measurement]


def run(*command: object) -> Measurement:
    # GNU time is small, so the peak that it reports is the command's and not this script's.
    start = time.perf_counter()
    done = subprocess.run(["time", "-f", "%M", *map(str, command)], capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{command} failed: {done.stderr}")
    peak = int(done.stderr.split()[-1]) / 1024
    return Measurement(time.perf_counter() - start, peak, done.stdout)


def program(*words: object, launcher: Sequence[object] = ()) -> Contestant:
    """The whole process, on the CPU."""
    return lambda: run(*launcher, BUILD / "bin/gramscope", *words, "--device", "cpu", "--quiet")


def peer(
    name: str, *arguments: object, expected: float, tolerance: float, python: str = sys.executable
) -> Contestant:
    def measure() -> Measurement:
        measurement = run(python, HERE / "peers.py", name, *arguments)
        answer = json.loads(measurement.output)
        if not abs(answer["value"] / expected - 1) <= tolerance:
            sys.exit(f"{name} gives {answer['value']}, but the result is {expected}")
        return Measurement(answer["seconds"], measurement.peak_mib)

    return measure


def benchmarks(pattern: str) -> dict[str, Any]:
    """Google Benchmark's report on the stages whose names match."""
    words = (f"--benchmark_filter={pattern}", "--benchmark_format=json")
    report: dict[str, Any] = json.loads(run(BUILD / "bin/gramscope_bench", *words).output)
    for entry in report["benchmarks"]:
        if entry.get("error_occurred"):
            sys.exit(f"{entry['name']} failed: {entry['error_message']}")
    return report


def at_the_rate_of(name: str, unit: str, amount: float) -> Contestant:
    """The time that `amount` takes at the rate of one benchmark."""
    return lambda: Measurement(amount / benchmarks(f"^{name}/real")["benchmarks"][0][unit])
