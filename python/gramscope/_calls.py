"""The computations."""

from __future__ import annotations

import math
import operator
import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

import numpy as np
from numpy.typing import ArrayLike

from gramscope import _core
from gramscope._arrays import context_for, gpu_of, take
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
from gramscope._sources import AS_MATRIX, are_state_dicts, open_run, paths_in

# The words stand in the order of the engine's enumerations.
Precision = Literal["double", "mixed", "fast"]
Spectrum = Literal["full", "top"]
NoiseLaw = Literal["gaussian", "uniform", "sign", "student-t"]
Grouping = Literal["layer", "tensor", "kind"]
Method = Literal["direct", "wishart"]

_R = TypeVar("_R", bound=Result)


def number_of(option: str, word: str, choices: Any) -> int:
    words = get_args(choices)
    if word not in words:
        raise ValueError(f"{option} must be one of {', '.join(words)}, not {word!r}")
    return words.index(word)


def _words(items: Any) -> list[str] | None:
    if items is None or isinstance(items, str):
        return items if items is None else [items]
    return [str(item) for item in (items.tolist() if hasattr(items, "tolist") else items)]


def _matrix(data: Any, context: _core.Context, **reading: Any) -> _core.Source | _core.Array:
    if isinstance(data, str | os.PathLike):
        return _core.open_source([Path(data)], AS_MATRIX, reading)
    _refuse_for_arrays(reading)
    return take(data, context)


def _text_options(
    label_column: str | int | None,
    skip_columns: Iterable[str | int] | None,
    keep_columns: Iterable[str | int] | None,
    delimiter: str | None,
    decimal: str | None,
    header: bool | None,
) -> dict[str, Any]:
    return {
        "label_column": None if label_column is None else str(label_column),
        "skip_columns": _words(skip_columns),
        "keep_columns": _words(keep_columns),
        "delimiter": delimiter,
        "decimal": decimal,
        "header": header,
    }


def _run_options(given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords that `pca` and `compare` share, as those of the analysis and of the reading."""
    group_by, steps = given["group_by"], given["steps"]
    options = {key: given[key] for key in ("components", "verdict", "keep_gram", "project", "seed")}
    options |= {
        "spectrum": number_of("spectrum", given["spectrum"], Spectrum),
        "precision": number_of("precision", given["precision"], Precision),
        "per_layer": given["per_layer"] or group_by is not None,
        "optimizer_momentum": given["momentum"],
        "row_steps": None if steps is None else [operator.index(step) for step in steps],
    }
    reading = {key: given[key] for key in ("range", "skip_damaged", "running_stats", "weights")}
    reading |= {
        "include": _words(given["include"]),
        "exclude": _words(given["exclude"]),
        "every": None if given["every"] == 1 else given["every"],
        "group_by": group_by and number_of("group_by", group_by, Grouping),
    }
    return options, reading


def _refuse_for_arrays(reading: dict[str, Any]) -> None:
    if given := [option for option, value in reading.items() if value]:
        raise ValueError(f"{given[0]} applies to files, not to arrays")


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
    on_sphere = isinstance(start, str) and start == "sphere"
    options: dict[str, Any] = {
        "steps": steps,
        "dims": dims,
        "alpha": alpha,
        "momentum": momentum,
        "drift": drift,
        "decay": decay,
        "noise": number_of("noise", noise, NoiseLaw),
        "degrees": degrees,
        "curvatures": None if curvatures is None else np.ravel(curvatures).tolist(),
        "start": 0 if on_sphere else start,
        "start_on_sphere": on_sphere,
        "method": number_of("method", method, Method),
        "band": band,
        "seed": seed,
        "repeat": repeat,
        "components": components,
        "spectrum": number_of("spectrum", spectrum, Spectrum),
        "precision": number_of("precision", precision, Precision),
    }
    if isinstance(covariance, str) and covariance == "random":
        options["random_covariance"] = True
    elif covariance is not None:
        values = np.ascontiguousarray(covariance, np.float64)
        options |= {"variances": values.tolist()} if values.ndim == 1 else {"covariance": values}
    context = context_for([], device, threads, memory)
    with explaining_shortage(context.device):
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
    Pass `verdict=False` where the rows are not
    steps in time. `project` first projects onto that many Gaussian directions.

    `group_by` says what `per_layer` counts as one layer, and `keep_gram` returns the Gram matrix.

    `momentum` is the optimiser's own, which bounds its memory, and `steps` gives each row's
    training step. `log` names a table with a step column, whose loss the report draws.

    For files, `include` and `exclude` choose tensors by a piece of their name or a glob, `range`
    is "FIRST:LAST" in steps or such as "25%:75%", and `every` takes each N-th row.
    `weights` chooses among several models in a checkpoint, such as an averaged copy.
    `label_column`, `skip_columns`, `keep_columns`, `delimiter`, `decimal` and `header` describe a
    text file, where it is ambiguous.
    """
    options, reading = _run_options(locals())
    reading["log"] = None if log is None else os.fspath(log)
    reading |= _text_options(label_column, skip_columns, keep_columns, delimiter, decimal, header)
    context = context_for([data], device, threads, memory)
    paths = paths_in(data)
    if not paths and not are_state_dicts(data):
        _refuse_for_arrays(reading)
        with explaining_shortage(context.device):
            return deliver(PcaResult, _core.pca(context, take(data, context), options))
    source = open_run(data, reading)
    with explaining_shortage(context.device):
        native = _core.pca(context, source, options)
    # Other checkpoints are read with the same tensors, but none of them is left out.
    tensors = {key: reading[key] for key in ("include", "exclude", "running_stats")}
    basis = Basis(
        source,
        native,
        {"device": str(device), "threads": threads, "memory": memory},
        tensors | {"weights": weights},
        sum(math.prod(shape) for _, shape, _ in source.parts()),
        np.float64 if precision == "double" or _core.holds_float64(source) else np.float32,
    )
    return deliver(PcaResult, native, paths, _basis=basis)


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
    device: str = "auto",
    threads: int = 0,
    memory: int = 0,
) -> Comparison:
    """Compares training runs of one architecture, and reads each once.

    Each run is anything that `pca` takes except a recording, and the options are those of `pca`.
    `steps` is for runs that all have the same.
    """
    if isinstance(runs, str | os.PathLike):
        raise ValueError("runs is a list of two or more runs, not one path")
    options, reading = _run_options(locals())
    listed = list(runs)
    context = context_for([], device, threads, memory)
    sources = [open_run(run, reading) for run in listed]
    paths = [path for run in listed for path in paths_in(run)]
    with explaining_shortage(context.device):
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
    paths = paths_in(data) + paths_in(against)
    if against is not None and len(paths) == 1:
        raise ValueError("data and against must both be arrays, or both paths")
    on_gpu = [array for array in (data, against) if gpu_of(array) is not None]
    options = {
        "keep_on_device": bool(on_gpu),
        "precision": number_of("precision", precision, Precision),
        "features": features,
        "seed": seed,
        "depth": depth,
        "gain": gain,
        "ntk": ntk,
        "finite_spectrum": finite_spectrum,
        "normalize": normalize,
    }
    context = context_for([data, against], device, threads, memory)
    reading = _text_options(label_column, skip_columns, keep_columns, delimiter, decimal, header)
    other = None if against is None else _matrix(against, context, **reading)
    with explaining_shortage(context.device):
        rows = _matrix(data, context, **reading)
        native = _core.kernel(context, rows, other, str(activation), options)
    if on_gpu and not native.on_gpu and (note := torch_cache_note(context.device)):
        warnings.warn(note, stacklevel=2)
    importer = importer_for(on_gpu[0]) if on_gpu else None
    return deliver(KernelResult, native, paths, _importer=importer)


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
    options = {
        "clusters": clusters,
        "activation": activation,
        "components": components,
        "features": features,
        "depth": depth,
        "gain": gain,
        "ntk": ntk,
        "finite_spectrum": finite_spectrum,
        "standardize": standardize,
        "normalize": normalize,
        "labels": _words(labels),
        "classes": _words(classes),
        "seed": seed,
        "precision": number_of("precision", precision, Precision),
    }
    context = context_for([data], device, threads, memory)
    reading = _text_options(label_column, skip_columns, keep_columns, delimiter, decimal, header)
    rows = _matrix(data, context, **reading)
    with explaining_shortage(context.device):
        return deliver(ClusterResult, _core.cluster(context, rows, options), paths_in(data))
