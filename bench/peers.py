"""What a user would write without gramscope. Usage: peers.py NAME [PATH]

Each prints the seconds that its work took, without imports, and a value to check it by.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import scipy.linalg
import scipy.sparse.linalg
from numpy.typing import NDArray
from safetensors.numpy import load_file
from sklearn.decomposition import PCA

STEPS, DIMS, ALPHA = 3000, 30_000, 0.01


def confined_walk() -> NDArray[np.float64]:
    noise = np.random.default_rng(0).standard_normal((STEPS, DIMS), dtype=np.float32)
    walk: NDArray[np.float64] = np.multiply(noise, DIMS**-0.5, dtype=np.float64)
    for step in range(1, STEPS):
        walk[step] += (1 - ALPHA) * walk[step - 1]
    return walk


def numpy_walk() -> float:
    walk = confined_walk()
    walk -= walk.mean(axis=0)
    gram = walk @ walk.T
    values = scipy.linalg.eigvalsh(gram, check_finite=False)
    scipy.sparse.linalg.eigsh(gram, k=10)
    return float(values[-1])


def sklearn_walk() -> float:
    return float(PCA(svd_solver="full", copy=False).fit(confined_walk()).singular_values_[0] ** 2)


def numpy_kernel(path: str) -> float:
    data = np.load(path)
    norms = np.linalg.norm(data, axis=1)
    lengths = np.outer(norms, norms)
    cosine = np.clip(data @ data.T / lengths, -1, 1)
    kernel = lengths * (cosine * np.arccos(-cosine) + np.sqrt(1 - cosine**2)) / (2 * np.pi)
    return float(kernel[1, 0])


def sklearn_checkpoints(path: str) -> float:
    files = sorted(Path(path).iterdir())
    rows = np.empty((len(files), sum(map(np.size, load_file(files[0]).values()))), np.float32)
    for row, file in zip(rows, files, strict=True):
        np.concatenate([tensor.ravel() for _, tensor in sorted(load_file(file).items())], out=row)
    model = PCA(2)
    model.fit_transform(rows)
    return float(model.singular_values_[0] ** 2)


if __name__ == "__main__":
    start = time.perf_counter()
    value = globals()[sys.argv[1]](*sys.argv[2:])
    print(json.dumps({"seconds": time.perf_counter() - start, "value": value}))
