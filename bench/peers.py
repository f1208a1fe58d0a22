"""What an expert would write without gramscope. Usage: peers.py NAME [PATH]

Each prints the seconds that its work took, without imports, and a value to check it by.
"""

import importlib
import json
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse.linalg
from numpy.typing import NDArray
from safetensors.numpy import load_file
from sklearn.decomposition import PCA

STEPS, DIMS, ALPHA = 3000, 30_000, 0.01
THREADS = len(os.sched_getaffinity(0))
NORMALS = 200 * 500 * 4096
DEPTH = 8


def confined_walk() -> NDArray[np.float64]:
    noise = np.random.default_rng(0).standard_normal((STEPS, DIMS), dtype=np.float32)
    walk: NDArray[np.float64] = np.multiply(noise, DIMS**-0.5, dtype=np.float64)
    for step in range(1, STEPS):
        walk[step] += (1 - ALPHA) * walk[step - 1]
    return walk


def spectrum(gram: NDArray[np.float64]) -> float:
    scipy.sparse.linalg.eigsh(gram, k=10)
    return float(scipy.linalg.eigvalsh(gram.T, check_finite=False, overwrite_a=True)[-1])


def numpy_walk() -> float:
    walk = confined_walk()
    walk -= walk.mean(axis=0)
    return spectrum(walk @ walk.T)


def sklearn_walk() -> float:
    return float(PCA(svd_solver="full", copy=False).fit(confined_walk()).singular_values_[0] ** 2)


def fill_with_normals(out: NDArray[np.float32], times: int = 1) -> None:
    def fill(seed: int, rows: NDArray[np.float32]) -> None:
        random = np.random.default_rng(seed)
        for _ in range(times):
            random.standard_normal(dtype=np.float32, out=rows)

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(fill, range(THREADS), np.array_split(out, THREADS)))


def filtered(gram: NDArray[np.float64]) -> NDArray[np.float64]:
    """The walk's centred Gram matrix from that of its noise."""
    for _ in range(2):
        for step in range(1, STEPS):
            gram[step] += (1 - ALPHA) * gram[step - 1]
        gram -= gram.mean(axis=0)
        gram = np.ascontiguousarray(gram.T)
    return gram


def numpy_our_method() -> float:
    noise = np.empty((STEPS, DIMS), np.float32)
    fill_with_normals(noise)
    return spectrum(filtered((noise @ noise.T).astype(np.float64))) / DIMS


def torch_our_method() -> float:
    torch = sys.modules["torch"]
    noise = torch.randn(STEPS, DIMS)
    # PyTorch has no symmetric product, so bands of rows cover the triangle.
    lower = torch.zeros(STEPS, STEPS)
    for end in range(250, STEPS + 1, 250):
        torch.mm(noise[end - 250 : end], noise[:end].T, out=lower[end - 250 : end, :end])
    gram = filtered((lower.tril() + lower.tril(-1).T).double().numpy())
    scipy.sparse.linalg.eigsh(gram, k=10)
    return float(torch.linalg.eigvalsh(torch.from_numpy(gram))[-1]) / DIMS


def numpy_normals() -> float:
    panel = np.empty((500, 4096), np.float32)
    fill_with_normals(panel, NORMALS // panel.size)
    return float(panel.var())


def relu_kernel(arrays: Any, data: Any) -> float:
    """In place, and with the only temporaries that the formula needs."""
    norms = arrays.sqrt((data * data).sum(1))
    unit = data / norms[:, None]
    cosine = unit @ unit.T
    arrays.clip(cosine, -1, 1, out=cosine)
    kernel = arrays.negative(cosine)
    arrays.arccos(kernel, out=kernel)
    kernel *= cosine
    cosine *= cosine
    cosine *= -1
    cosine += 1
    kernel += arrays.sqrt(cosine, out=cosine)
    kernel *= norms[:, None] / (2 * np.pi)
    kernel *= norms
    return float(kernel[1, 0])


def numpy_kernel(path: str) -> float:
    return relu_kernel(np, np.load(path))


def torch_kernel(path: str) -> float:
    return relu_kernel(sys.modules["torch"], sys.modules["torch"].from_numpy(np.load(path)))


def compiled(network: Callable[[Any], Any], path: str) -> Callable[[], float]:
    """JAX's compiling is not timed."""
    jax = importlib.import_module("jax")
    run = jax.jit(network).lower(np.load(path)).compile()
    return lambda: float(np.asarray(run(np.load(path)))[1, 0])


def neural_tangents(path: str, kind: str) -> Callable[[], float]:
    stax = importlib.import_module("neural_tangents.stax")
    # Its first layer divides by the number of columns.
    first = stax.Dense(1, W_std=np.load(path).shape[1] ** 0.5)
    kernel = stax.serial(first, *[stax.Relu(), stax.Dense(1, W_std=2**0.5)] * DEPTH)[2]
    return compiled(lambda data: kernel(data, None, kind), path)


def relu_network(arrays: Any, cosine: Any, kind: str) -> Any:
    """The kernel of unit rows, which stay so at a gain of √2."""
    tangent = cosine
    for _ in range(DEPTH):
        cosine = arrays.clip(cosine, -1, 1)
        slope = arrays.arccos(-cosine) / np.pi
        cosine = cosine * slope + arrays.sqrt(1 - cosine * cosine) / np.pi
        tangent = cosine + tangent * slope
    return tangent if kind == "ntk" else cosine


def jax_network(path: str, kind: str) -> Callable[[], float]:
    arrays = importlib.import_module("jax.numpy")

    def network(data: Any) -> Any:
        norms = arrays.linalg.norm(data, axis=1, keepdims=True)
        unit = data / norms
        return relu_network(arrays, unit @ unit.T, kind) * norms * norms.T

    return compiled(network, path)


def sklearn_checkpoints(path: str) -> float:
    files = sorted(Path(path).iterdir())
    rows = np.empty((len(files), sum(map(np.size, load_file(files[0]).values()))), np.float32)
    for row, file in zip(rows, files, strict=True):
        np.concatenate([tensor.ravel() for _, tensor in sorted(load_file(file).items())], out=row)
    model = PCA(2)
    model.fit_transform(rows)
    return float(model.singular_values_[0] ** 2)


def reading_alone(path: str) -> float:
    def read(file: Path) -> int:
        buffer = bytearray(1 << 18)
        with file.open("rb", buffering=0) as stream:
            return sum(iter(lambda: stream.readinto(buffer), 0))

    with ThreadPoolExecutor(THREADS) as pool:
        return sum(pool.map(read, Path(path).iterdir()))


def main(name: str, *arguments: str) -> None:
    if name.startswith("torch"):
        importlib.import_module("torch")
    work = partial(globals()[name], *arguments)
    if name in ("neural_tangents", "jax_network"):
        work = work()
    start = time.perf_counter()
    value = work()
    print(json.dumps({"seconds": time.perf_counter() - start, "value": value}))


if __name__ == "__main__":
    main(*sys.argv[1:])
