"""The table of docs/theory.md: `finite_eigenvalues.npy` against the mean of many draws."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from contestants import program
from labelled_sets import DESIGN

DRAWS = 200
# Where d is close to n, the last eigenvalues scatter by as much as their size.
WALK_DRAWS = 5000


def arrays(folder: Path, *words: object) -> dict[str, Any]:
    program(*words, "--out", folder / "out", "--force")()
    return {path.stem: np.load(path) for path in (folder / "out").glob("*.npy")}


def report(name: str, finite: Any, limit: Any, mean: Any) -> None:
    errors = (f"{abs(values[: len(mean)] / mean - 1).max():.1%}" for values in (finite, limit))
    print(f"| {name} |", " | ".join(errors), "|", flush=True)


def main(folder: Path) -> None:
    for process in (
        "--dims 600",
        "--dims 3000 --alpha 1",
        "--dims 1000 --alpha 0.01",
        "--dims 1000 --momentum 0.99",
        "--dims 1000 --decay 0.01 --drift 0.1",
        "--dims 300",
    ):
        words = ("simulate", "--steps", 300, "--method", "wishart", *process.split())
        one = arrays(folder, *words, "--band", 0, "--components", 299)
        draws = arrays(folder, *words, "--repeats", WALK_DRAWS, "--components", 1)["eigenvalues_0"]
        limit = (one["predicted_scores"] ** 2).sum(axis=0)
        report(f"`{process}`", one["finite_eigenvalues"], limit, draws.mean(axis=0))
    np.save(folder / "rows.npy", DESIGN["MNIST"]()[0][:300])
    words = ("cluster", folder / "rows.npy", "--clusters", 2, "--activation", "relu")
    runs = [arrays(folder, *words, "--features", 600, "--seed", seed) for seed in range(DRAWS)]
    mean = np.mean([run["eigenvalues"] for run in runs], axis=0)
    report("MNIST", runs[0]["finite_eigenvalues"], runs[0]["exact_eigenvalues"], mean)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
