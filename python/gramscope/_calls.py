"""The computations."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from gramscope import _core
from gramscope._arguments import (
    Grouping,
    Method,
    NoiseLaw,
    Precision,
    Spectrum,
    cluster_arguments,
    compare_arguments,
    kernel_arguments,
    list_of_runs,
    pca_arguments,
    simulate_arguments,
    words_of,
)
from gramscope._arrays import gpu_of
from gramscope._basis import Basis
from gramscope._gpu import explaining_shortage, importer_for, torch_cache_note
from gramscope._results import (
    ClusterResult,
    Comparison,
    KernelResult,
    PcaResult,
    Result,
    SimulationResult,
)
from gramscope._sources import paths_in

_R = TypeVar("_R", bound=Result)


def deliver(kind: type[_R], native: _core.Result, inputs: Sequence[Path] = (), **more: Any) -> _R:
    result = kind._of(native, inputs, **more)
    for text in result.warnings:
        warnings.warn(text, stacklevel=3)
    return result


def simulate(
    steps: int,
    dims: int,
    *,
    alpha: float = 0,
    momentum: float = 0,
    drift: float = 0,
    decay: float = 0,
    noise: NoiseLaw = "gaussian",
    degrees: float = 5,
    covariance: ArrayLike | Literal["random"] | None = None,
    curvatures: ArrayLike | None = None,
    start: float | Literal["sphere"] = 0,
    method: Method = "direct",
    band: int = 0,
    seed: int = 0,
    repeat: int = 0,
    components: int = 10,
    spectrum: Spectrum = "full",
    precision: Precision = "mixed",
    device: str = "auto",
    threads: int = 0,
    memory: int = 0,
) -> SimulationResult:
    """Simulates a walk and runs exact PCA on it, without ever holding the trajectory.

    Each step is `v = momentum * v - alpha * x + exp(-decay * t) * noise + drift`, with noise of
    length 1. `covariance` is the noise's: one variance for each dimension, a matrix, or "random".
    `curvatures` gives each dimension its own alpha. `start` is a distance from the origin.
    `repeat` picks one of the seed's independent draws, and `band` is the number of Wishart draws
    for the report's band. `memory` is in bytes; for it and `threads`, 0 takes what is there.
    """
    context, options = simulate_arguments(locals())
    with explaining_shortage(context):
        return deliver(SimulationResult, _core.simulate(context, options))


def pca(
    data: Any,
    components: int = 10,
    *,
    spectrum: Spectrum = "full",
    precision: Precision = "mixed",
    verdict: bool = True,
    per_layer: bool = False,
    group_by: Grouping | None = None,
    keep_gram: bool = False,
    momentum: float = 0.99,
    steps: Iterable[int] | None = None,
    log: str | os.PathLike[str] | None = None,
    project: int = 0,
    seed: int = 0,
    include: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
    range: str | None = None,
    every: int = 1,
    skip_damaged: bool = False,
    running_stats: bool = False,
    weights: str | None = None,
    adapter_factors: bool = False,
    label_column: str | int | None = None,
    skip_columns: Iterable[str | int] | None = None,
    keep_columns: Iterable[str | int] | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    device: str = "auto",
    threads: int = 0,
    memory: int = 0,
) -> PcaResult:
    """Exact PCA of a trajectory, with a verdict on whether it is more than a random walk.

    `data` is an array with one row for each step, or the path of a matrix file, a recording or a
    folder of checkpoints, or a list of checkpoints or of state dicts.
    Pass `verdict=False` where the rows are not steps in time. `project` first projects onto that
    many Gaussian directions.

    `group_by` says what `per_layer` counts as one layer, and `keep_gram` returns the Gram matrix.

    `momentum` is the optimiser's own, which bounds its memory, and `steps` gives each row's
    training step. `log` names a table with a step column, whose loss the report draws.

    For files, `include` and `exclude` choose tensors by a piece of their name or a glob, `range`
    is "FIRST:LAST" in steps or such as "25%:75%", and `every` takes each N-th row.
    `weights` chooses among several models in a checkpoint, such as an averaged copy.
    `adapter_factors` analyses the stored factors of a LoRA adapter in place of its updates.
    `label_column`, `skip_columns`, `keep_columns`, `delimiter`, `decimal` and `header` describe a
    text file, where it is ambiguous.
    """
    context, source, options = pca_arguments(locals())
    with explaining_shortage(context):
        native = _core.pca(context, source, options)
    if isinstance(source, _core.Array):
        return deliver(PcaResult, native)
    # Other checkpoints are read with the same tensors, but none of them is left out.
    tensors = {
        "include": words_of(include),
        "exclude": words_of(exclude),
        "running_stats": running_stats,
        "weights": weights,
        "adapter_factors": adapter_factors,
    }
    basis = Basis(
        source,
        native,
        {"device": str(device), "threads": threads, "memory": memory},
        tensors,
        sum(math.prod(shape) for _, shape, _ in source.parts()),
        np.float64 if precision == "double" or _core.holds_float64(source) else np.float32,
    )
    return deliver(PcaResult, native, paths_in(data), _basis=basis)


def compare(
    runs: Iterable[Any],
    components: int = 10,
    *,
    spectrum: Spectrum = "full",
    precision: Precision = "mixed",
    verdict: bool = True,
    per_layer: bool = False,
    group_by: Grouping | None = None,
    keep_gram: bool = False,
    momentum: float = 0.99,
    steps: Iterable[int] | None = None,
    project: int = 0,
    seed: int = 0,
    include: str | Iterable[str] | None = None,
    exclude: str | Iterable[str] | None = None,
    range: str | None = None,
    every: int = 1,
    skip_damaged: bool = False,
    running_stats: bool = False,
    weights: str | None = None,
    adapter_factors: bool = False,
    device: str = "auto",
    threads: int = 0,
    memory: int = 0,
) -> Comparison:
    """Compares training runs of one architecture, and reads each once.

    Each run is anything that `pca` takes except a recording, and the options are those of `pca`.
    `steps` is for runs that all have the same.
    """
    runs = list_of_runs(runs)
    context, sources, options = compare_arguments(locals())
    paths = [path for run in runs for path in paths_in(run)]
    with explaining_shortage(context):
        return deliver(Comparison, _core.compare(context, sources, options), paths)


def kernel(
    data: Any,
    activation: str = "relu",
    *,
    against: Any = None,
    features: int = 0,
    depth: int = 1,
    gain: float = 1.0,
    ntk: bool = False,
    finite_spectrum: bool = False,
    normalize: bool = False,
    label_column: str | int | None = None,
    skip_columns: Iterable[str | int] | None = None,
    keep_columns: Iterable[str | int] | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    seed: int = 0,
    precision: Precision = "mixed",
    device: str = "auto",
    threads: int = 0,
    memory: int = 0,
) -> KernelResult:
    """The kernel E σ(wᵀx) σ(wᵀy) among the rows of `data`, or between them and those of `against`.

    Both are arrays, or both paths. The activation is linear, relu, abs, leaky-relu:A,B, step, sign,
    quadratic:A,B,C, cos, sin, erf, gauss, rbf, tanh, gelu or silu. `features` takes the mean over
    that many seeded draws of w in place of the exact kernel. `normalize` first centres the data and
    scales it to a mean squared norm of 1. The options for text files are those of `pca`.

    `depth` and `gain` give the kernel of an infinitely wide network of that many layers, and `ntk`
    its tangent kernel. With `features`, `finite_spectrum` predicts their spectrum, and how many the
    leading eigenvalues need.

    For arrays on a GPU the kernel stays there, as the result's `array`.
    """
    context, rows, other, activation, options = kernel_arguments(locals())
    with explaining_shortage(context):
        native = _core.kernel(context, rows, other, activation, options)
    on_gpu = [array for array in (data, against) if gpu_of(array) is not None]
    if on_gpu and not native.on_gpu and (note := torch_cache_note(context)):
        warnings.warn(note, stacklevel=2)
    importer = importer_for(on_gpu[0]) if on_gpu else None
    return deliver(KernelResult, native, paths_in(data) + paths_in(against), _importer=importer)


def cluster(
    data: Any,
    clusters: int,
    *,
    activation: str = "auto",
    components: int = 0,
    features: int = 0,
    depth: int = 1,
    gain: float = 1.0,
    ntk: bool = False,
    finite_spectrum: bool = False,
    standardize: bool = False,
    normalize: bool = True,
    labels: Any = None,
    classes: Iterable[Any] | None = None,
    label_column: str | int | None = None,
    skip_columns: Iterable[str | int] | None = None,
    keep_columns: Iterable[str | int] | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    seed: int = 0,
    precision: Precision = "mixed",
    device: str = "auto",
    threads: int = 0,
    memory: int = 0,
) -> ClusterResult:
    """Spectral clustering of the rows of an array or a matrix file, with a random-feature kernel.

    The activation is as for `kernel`, or "auto" to choose it from the data. `components` is the
    number of eigenvectors; 0 takes those that stand apart. `labels`, or a text file's
    `label_column`, only score the result, and with `classes` choose its rows. The other options
    for text files are those of `pca`. `standardize` first gives each column a mean of 0 and a
    variance of 1. `features` and the four options after it are those of `kernel`.
    """
    context, rows, options = cluster_arguments(locals())
    with explaining_shortage(context):
        return deliver(ClusterResult, _core.cluster(context, rows, options), paths_in(data))
