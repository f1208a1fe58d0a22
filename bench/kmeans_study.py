"""Our k-means beside scikit-learn's, on the same eigenvectors and with as many restarts."""

import json
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from contestants import program
from sklearn.cluster import KMeans

# Rows, clusters, and the spread within a cluster against that of the centres.
MIXTURES = ((20_000, 10, 1.0), (20_000, 10, 4.0), (10_000, 40, 1.5), (5_000, 100, 0.5))
DIMS = 128
REPEATS = 3


def cost(points: np.ndarray, labels: np.ndarray) -> float:
    groups = (points[labels == label] for label in np.unique(labels))
    return float(sum(((group - group.mean(axis=0)) ** 2).sum() for group in groups))


def compare(folder: Path, rows: int, clusters: int, spread: float) -> None:
    random = np.random.default_rng(0)
    centres = random.standard_normal((clusters, DIMS))
    data = centres[np.arange(rows) % clusters] + spread * random.standard_normal((rows, DIMS))
    np.save(folder / "rows.npy", data.astype(np.float32))
    words = ("--clusters", clusters, "--components", clusters - 1, "--activation", "linear")
    times, costs = [], []
    for seed in range(REPEATS):
        out = ("--seed", seed, "--out", folder / "out", "--force", "--json")
        result = json.loads(program("cluster", folder / "rows.npy", *words, *out)().output)
        points = np.load(folder / "out/eigenvectors.npy")
        start = time.perf_counter()
        theirs = KMeans(clusters, n_init=10, random_state=seed).fit_predict(points)
        times.append((result["timings"]["k-means"], time.perf_counter() - start))
        costs.append(cost(points, np.load(folder / "out/labels.npy")) / cost(points, theirs))
    ours, peers = (statistics.median(column) for column in zip(*times, strict=True))
    print(
        f"| {rows:,} | {clusters} | {spread} | {ours:.2g} s | {peers:.2g} s | {ours / peers:.2f} "
        f"| {min(costs):.3f} to {max(costs):.3f} |",
        flush=True,
    )


if __name__ == "__main__":
    print("| Rows | Clusters | Spread | gramscope | scikit-learn | Ratio | Ratio of the costs |")
    with tempfile.TemporaryDirectory() as name:
        for mixture in MIXTURES:
            compare(Path(name), *mixture)
