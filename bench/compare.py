"""Times whole jobs beside their peers, interleaved, after checking that they agree."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

HERE = Path(__file__).resolve().parent
PROGRAM = HERE.parent / "build/bin/gramscope"


@dataclass
class Job:
    arguments: list[str]
    peers: list[list[str]]
    value: Callable[[Path], float]
    tolerance: float


@dataclass
class Measurement:
    seconds: float
    peak_mib: float
    output: str


def run(command: list[str]) -> Measurement:
    # GNU time is small, so the peak that it reports is the command's and not this script's.
    start = time.perf_counter()
    done = subprocess.run(
        ["time", "-f", "%M", *command], capture_output=True, text=True, check=True
    )
    return Measurement(
        time.perf_counter() - start, int(done.stderr.split()[-1]) / 1024, done.stdout
    )


def first_eigenvalue(out: Path) -> float:
    return float(np.load(out / "eigenvalues.npy")[0])


def walk_job(_: Path) -> Job:
    arguments = ["simulate", "--steps", "3000", "--dims", "30000", "--alpha", "0.01"]
    # The peers draw other noise, so they agree only statistically.
    return Job(arguments, [["numpy_walk"], ["sklearn_walk"]], first_eigenvalue, 0.05)


def kernel_job(folder: Path) -> Job:
    path = str(folder / "data.npy")
    np.save(path, np.random.default_rng(0).standard_normal((8192, 784), dtype=np.float32))

    def entry(out: Path) -> float:
        return float(np.load(out / "kernel.npy", mmap_mode="r")[1, 0])

    return Job(["kernel", path, "--activation", "relu"], [["numpy_kernel", path]], entry, 1e-5)


def checkpoints_job(folder: Path) -> Job:
    path = folder / "run"
    path.mkdir()
    random = np.random.default_rng(0)
    weights = np.zeros((100, 500, 500), dtype=np.float32)
    for step in range(40):
        weights += random.random(weights.shape, dtype=np.float32) - 0.5
        tensors = {f"layer.{index}.weight": tensor for index, tensor in enumerate(weights)}
        save_file(tensors, path / f"step_{step:02}.safetensors")
    return Job(["pca", str(path)], [["sklearn_checkpoints", str(path)]], first_eigenvalue, 1e-2)


JOBS = {"walk": walk_job, "kernel": kernel_job, "checkpoints": checkpoints_job}


def compare(
    name: str, folder: Path, repeats: int, without: list[str]
) -> list[dict[str, str | float]]:
    job = JOBS[name](folder)
    job.peers = [peer for peer in job.peers if peer[0] not in without]
    ours = [str(PROGRAM), *job.arguments, "--device", "cpu", "--quiet"]
    run([*ours, "--out", str(folder / "out")])
    expected = job.value(folder / "out")
    measured: dict[str, list[Measurement]] = {}
    for _ in range(repeats):
        for peer in job.peers:
            measured.setdefault("gramscope", []).append(run(ours))
            measurement = run([sys.executable, str(HERE / "peers.py"), *peer])
            answer = json.loads(measurement.output)
            if not abs(answer["value"] / expected - 1) <= job.tolerance:
                sys.exit(f"{peer[0]} gives {answer['value']}, but gramscope gives {expected}")
            measurement.seconds = answer["seconds"]
            measured.setdefault(peer[0], []).append(measurement)

    medians = {who: statistics.median(m.seconds for m in runs) for who, runs in measured.items()}
    rows: list[dict[str, str | float]] = []
    for who, seconds in medians.items():
        ratio, peak = seconds / medians["gramscope"], max(m.peak_mib for m in measured[who])
        print(f"{name:12} {who:20} {seconds:7.2f} s {ratio:6.1f}x {peak:7.0f} MiB", flush=True)
        rows.append({"job": name, "by": who, "seconds": seconds, "ratio": ratio, "peak_mib": peak})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", action="append", choices=JOBS, help="default: all")
    parser.add_argument("--without", action="append", default=[], metavar="PEER")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    rows = []
    for name in arguments.job or JOBS:
        with tempfile.TemporaryDirectory() as folder:
            rows += compare(name, Path(folder), arguments.repeats, arguments.without)
    if arguments.json:
        arguments.json.write_text(json.dumps(rows, indent=2))


if __name__ == "__main__":
    main()
