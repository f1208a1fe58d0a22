"""The jobs. Each checks our result against a float64 reference, and names who runs it."""

import json
import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from contestants import BUILD, Contestant, at_the_rate_of, peer, program
from peers import ALPHA, DEPTH, DIMS, NORMALS, STEPS, relu_network
from safetensors.numpy import save_file

WALK = ("simulate", "--steps", STEPS, "--dims", DIMS, "--alpha", ALPHA)
WIDE_WALK = ("simulate", "--steps", 500, "--dims", 3_000_000)
# The peers draw other noise, so they agree only statistically.
STATISTICAL = 0.05


@dataclass
class Case:
    contestants: dict[str, Contestant]
    """Ours comes first."""
    errors: dict[str, float]


def checked(error: Any, bound: float) -> float:
    if not error <= bound:
        sys.exit(f"the error is {error}, above the bound of {bound}")
    return float(error)


def result_of(folder: Path, *words: object) -> dict[str, Any]:
    result: dict[str, Any] = json.loads(
        program(*words, "--out", folder / "out", "--force", "--json")().output
    )
    return result


def spectrum_error(folder: Path, expected: Any, bound: float) -> float:
    values = np.load(folder / "out/eigenvalues.npy")
    return checked(np.max(abs(values / expected[: len(values)] - 1)), bound)


def centred_spectrum(rows: Any) -> Any:
    gram = np.zeros((len(rows), len(rows)))
    for first in range(0, rows.shape[1], 50_000):
        panel = rows[:, first : first + 50_000].astype(np.float64)
        panel -= panel.mean(axis=0)
        gram += panel @ panel.T
    return np.linalg.eigvalsh(gram)[::-1]


def walk(folder: Path) -> Case:
    result_of(folder, *WALK, "--precision", "double", "--save-trajectory")
    expected = centred_spectrum(np.load(folder / "out/trajectory.npy", mmap_mode="r"))
    result_of(folder, *WALK)
    case = Case(
        {"gramscope": program(*WALK)}, {"gramscope": spectrum_error(folder, expected, 1e-4)}
    )
    if result_of(folder, *WALK, "--precision", "fast")["precision"] == "fast":
        case.contestants["gramscope fast"] = program(*WALK, "--precision", "fast")
        case.errors["gramscope fast"] = spectrum_error(folder, expected, 3e-3)
    else:
        print("This CPU has no bfloat16 products, so there is no figure for --precision fast.")
    for name in ("numpy_walk", "numpy_our_method", "torch_our_method", "sklearn_walk"):
        case.contestants[name] = peer(name, expected=expected[0], tolerance=STATISTICAL)
    return case


def wide_walk(folder: Path) -> Case:
    result_of(folder, *WIDE_WALK, "--precision", "double")
    expected = np.load(folder / "out/eigenvalues.npy")
    result_of(folder, *WIDE_WALK)
    peak = at_the_rate_of("cpu/peak/mode:1", "flop", 500**2 * 3e6)
    return Case(
        {"gramscope": program(*WIDE_WALK), "float32 peak": peak},
        {"gramscope": spectrum_error(folder, expected, 1e-4)},
    )


def ranks(folder: Path) -> Case | None:
    if not (shutil.which("mpirun") and (BUILD / "lib/libgramscope_mpi.so").exists()):
        print("There is no MPI, so there is no figure for two ranks.")
        return None
    result_of(folder, *WIDE_WALK)
    expected = np.load(folder / "out/eigenvalues.npy")

    def on(count: int, *words: object) -> Contestant:
        # On one machine, Open MPI need not spend 0.2 s looking for networks.
        local = ("--mca", "pml", "ob1", "--mca", "btl", "self,vader")
        launcher = ("mpirun", "--allow-run-as-root", "--oversubscribe", *local, "-n", count)
        return program(*WIDE_WALK, "--threads", 1, *words, launcher=launcher)

    on(2, "--out", folder / "out", "--force")()
    return Case(
        {"two ranks": on(2), "one rank": on(1)},
        {"two ranks": spectrum_error(folder, expected, 1e-4)},
    )


def normals(_: Path) -> Case:
    ours = at_the_rate_of("cpu/noise", "normals", NORMALS)
    return Case(
        {"gramscope": ours, "numpy_normals": peer("numpy_normals", expected=1, tolerance=0.01)}, {}
    )


def write_rows(path: Path) -> tuple[Any, Any]:
    """Returns the products of lengths and the cosines, from every sixteenth row to all."""
    data = np.random.default_rng(0).standard_normal((8192, 784), dtype=np.float32)
    np.save(path, data)
    norms = np.linalg.norm(data.astype(np.float64), axis=1)
    lengths = np.outer(norms[1::16], norms)
    return lengths, np.clip(data[1::16].astype(np.float64) @ data.T / lengths, -1, 1)


def kernel(folder: Path) -> Case:
    path = folder / "data.npy"
    lengths, cosine = write_rows(path)
    words = ("kernel", path, "--activation", "relu")
    result_of(folder, *words)
    expected = lengths * (cosine * np.arccos(-cosine) + np.sqrt(1 - cosine**2)) / (2 * np.pi)
    errors = abs(np.load(folder / "out/kernel.npy", mmap_mode="r")[1::16] - expected) / (
        lengths / 2
    )
    case = Case({"gramscope": program(*words)}, {"gramscope": checked(errors.max(), 1e-5)})
    for name in ("numpy_kernel", "torch_kernel"):
        case.contestants[name] = peer(name, path, expected=expected[0, 0], tolerance=1e-5)
    return case


def deep_kernel(folder: Path, kind: str = "nngp") -> Case:
    path = folder / "data.npy"
    lengths, cosine = write_rows(path)
    words: tuple[object, ...] = ("kernel", path, "--activation", "relu", "--depth", DEPTH)
    words += ("--gain", 2**0.5, *["--ntk"] * (kind == "ntk"))
    result_of(folder, *words)
    expected = relu_network(np, cosine, kind)
    errors = abs(np.load(folder / "out/kernel.npy", mmap_mode="r")[1::16] / lengths - expected)
    case = Case(
        {"gramscope": program(*words)}, {"gramscope": checked(errors.max() / expected.max(), 1e-5)}
    )
    pythons = {"jax_network": sys.executable}
    if "NEURAL_TANGENTS_PYTHON" in os.environ:
        pythons["neural_tangents"] = os.environ["NEURAL_TANGENTS_PYTHON"]
    else:
        print("NEURAL_TANGENTS_PYTHON is not set, so there is no figure for neural-tangents.")
    entry = expected[0, 0] * lengths[0, 0]
    for name, python in pythons.items():
        case.contestants[name] = peer(
            name, path, kind, expected=entry, tolerance=1e-4, python=python
        )
    return case


def deep_ntk(folder: Path) -> Case:
    return deep_kernel(folder, "ntk")


def save_checkpoint(row: Any, folder: Path, step: int) -> None:
    layers = enumerate(row.reshape(100, 500, 500))
    tensors = {f"layer.{index}.weight": tensor for index, tensor in layers}
    save_file(tensors, folder / f"step_{step:02}.safetensors")


def checkpoints(folder: Path) -> Case:
    path = folder / "run"
    path.mkdir()
    random = np.random.default_rng(0)
    rows = np.zeros((40, 25_000_000), dtype=np.float32)
    for step in range(40):
        rows[step] = rows[step - 1] + (random.random(rows.shape[1], dtype=np.float32) - 0.5)
        save_checkpoint(rows[step], path, step)
    expected = centred_spectrum(rows)
    result_of(folder, "pca", path)
    size = sum(file.stat().st_size for file in path.iterdir())
    reading = peer("reading_alone", path, expected=size, tolerance=0)

    def from_the_cache(contestant: Contestant) -> Contestant:
        """The system may have dropped the files while another contestant ran."""
        return lambda: (reading(), contestant())[1]

    contestants = {
        "gramscope": from_the_cache(program("pca", path)),
        "reading_alone": from_the_cache(reading),
        "sklearn_checkpoints": from_the_cache(
            peer("sklearn_checkpoints", path, expected=expected[0], tolerance=1e-2)
        ),
    }
    return Case(contestants, {"gramscope": spectrum_error(folder, expected, 1e-4)})


def comparison(folder: Path) -> Case:
    """Four runs from one start, beside one run of as many files. In float16, all stay cached."""
    random = np.random.default_rng(0)
    runs, long_run = [folder / f"run{number}" for number in range(4)], folder / "long"
    for path, steps in (*((run, 40) for run in runs), (long_run, 160)):
        path.mkdir()
        row = np.zeros(25_000_000, dtype=np.float32)
        for step in range(steps):
            save_checkpoint(row.astype(np.float16), path, step)
            row += random.random(len(row), dtype=np.float32) - 0.5
    result_of(folder, "compare", *runs, "--precision", "double")
    expected = np.load(folder / "out/eigenvalues.npy")
    result_of(folder, "compare", *runs)
    # The runs share their first row, so the last three eigenvalues are zero.
    error = checked(
        np.max(abs(np.load(folder / "out/eigenvalues.npy")[:-3] / expected[:-3] - 1)), 1e-4
    )
    return Case(
        {"compare": program("compare", *runs), "pca": program("pca", long_run)}, {"compare": error}
    )


CASES: dict[str, Callable[[Path], Case | None]] = {
    case.__name__: case
    for case in (
        walk,
        wide_walk,
        ranks,
        normals,
        kernel,
        deep_kernel,
        deep_ntk,
        checkpoints,
        comparison,
    )
}
