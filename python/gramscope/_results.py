"""What the computations return."""

from __future__ import annotations

import html
import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gramscope import _core, _plots
from gramscope._basis import Basis, Framework
from gramscope._gpu import gpu_named
from gramscope._sources import open_checkpoint

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
_DLPACK_HOST, _DLPACK_CUDA = 1, 2
_R = TypeVar("_R", bound="Result")


def build(kind: Any, values: dict[str, Any]) -> Any:
    return kind(**{item.name: values.get(item.name) for item in fields(kind)})


@dataclass(frozen=True, kw_only=True)
class Fit:
    """The simplest adequate process, in the terms of `simulate`. Errors are standard deviations."""

    model: str
    adequate: bool
    alpha: float
    alpha_error: float
    momentum: float
    momentum_error: float
    drift: float
    drift_error: float
    decay: float
    decay_error: float
    noise: float
    effective_dims: float
    critical_radius: float | None
    unidentified: dict[str, dict[str, float]]
    """A bound for each parameter that the rows lie too far apart to identify."""


@dataclass(frozen=True, kw_only=True)
class Stretch:
    """How a run, or a window of it, moves beyond its optimiser's memory."""

    finding: Literal["directed", "diffusive", "confined", "too short"]
    p_value: float | None
    travel_ratio: float | None
    """The squared distance covered, over that of a walk with the same short-range correlation."""
    memory_rows: int
    decay_explains: bool
    first_step: int
    last_step: int


@dataclass(frozen=True, kw_only=True)
class LongRange(Stretch):
    """The finding for a whole run, and for its successive windows."""

    windows: list[Stretch]
    more_rows: int | None
    spacing: int | None
    """If it is too short, this many steps between rows would do, or `more_rows` more."""


@dataclass(frozen=True, kw_only=True)
class Layer:
    """One layer's part in a run, and its own verdict."""

    name: str
    dims: int
    variance_share: float
    motion_share: float
    verdict: list[str]
    p_value: float | None
    fit: Fit | None
    long_range: LongRange | None


def _verdict_in(details: dict[str, Any]) -> dict[str, Any]:
    test, fit = details.get("random_walk"), details.get("fit")
    found = details.get("long_range")
    windows = [build(Stretch, window) for window in found["windows"]] if found else []
    return {
        "p_value": test and test["p_value"],
        "fit": fit and build(Fit, fit),
        "long_range": found and build(LongRange, found | {"windows": windows}),
    }


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result:
    """What every result has. A pickled one keeps its values, but not its report or `save`."""

    device: str
    precision: str
    """As run, which can be finer than asked for."""
    timings: dict[str, float]
    warnings: list[str]
    notes: list[str]
    details: dict[str, Any]
    """All of result.json."""
    _summary: str
    _native: _core.Result | None
    _inputs: list[Path] = field(default_factory=list)

    @classmethod
    def _of(cls: type[_R], native: _core.Result, inputs: Sequence[Path], **more: Any) -> _R:
        details = json.loads(native.json())
        layers = [build(Layer, layer | _verdict_in(layer)) for layer in details.get("layers", [])]
        values = details.get("prediction", {}) | details | _verdict_in(details)
        values |= native.arrays() | {"details": details, "layers": layers, "_native": native}
        values |= {"_summary": native.summary(), "_inputs": [path.absolute() for path in inputs]}
        result: _R = build(cls, values | more)
        return result

    def save(self, folder: str | os.PathLike[str], *, force: bool = False) -> None:
        """Writes the files that the program writes.

        `force` replaces an earlier result, but no input and no file of the user's.
        """
        if self._native is None:
            raise ValueError("a copied or unpickled result cannot be saved; save the original")
        self._native.save(Path(folder), force, self._inputs)

    def __repr__(self) -> str:
        return self._summary.rstrip()

    def _repr_html_(self) -> str | None:
        page = self._native and self._native.html()
        if not page:
            return None
        # A frame keeps the page's styles out of the notebook's.
        style = "width:100%;height:720px;border:0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(page)}"></iframe>'

    def __getstate__(self) -> dict[str, Any]:
        # Pickles get shared, and the inputs' paths serve only `save`.
        return self.__dict__ | {"_native": None, "_inputs": []}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Components(Result):
    """The principal components of n rows."""

    eigenvalues: Floats
    """Of the centred Gram matrix, not divided by n; descending."""
    reliable_eigenvalues: int
    """How many of them are within the bound of the precision."""
    total_variance: float
    scores: Floats
    """One row for each step, and one column for each component."""
    explained_variance_ratio: Floats
    cosine_content: Floats
    """Each score's squared overlap with its cosine; 1 for an ideal random walk."""
    step_lengths: Floats
    dims: int

    @cached_property
    def finite_eigenvalues(self) -> Floats:
        """The spectrum to expect at a finite dimension, which is computed when it is first read.

        It is of the simulated walk, or of an ideal one in a run's effective dimension. It is empty
        where dimensions are not alike, or without a fit.
        """
        native: Any = self._native
        return np.array(native.finite_eigenvalues(), np.float64)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"finite_eigenvalues": self.finite_eigenvalues}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PcaResult(Components):
    """The components of a trajectory, and the verdict on it."""

    steps: Integers
    """The training step of each row; empty where they are not known."""
    start_distances: Floats
    verdict: list[str]
    """In words, with the finding first."""
    long_range: LongRange | None
    p_value: float | None
    """Of the test whether single steps are independent. Where it is None, `warnings` says why."""
    fit: Fit | None
    layers: list[Layer]
    gram: Floats | None
    """The centred Gram matrix, with `keep_gram`."""
    _basis: Basis | None = None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_basis": None}

    def _require_basis(self) -> Basis:
        if self._basis is None:
            raise ValueError(
                "this needs the original result of files or state dicts; "
                "for an array, use gramscope.estimators.PCA"
            )
        return self._basis

    def mean(self, *, framework: Framework = "torch") -> dict[str, Any]:
        """The mean of the checkpoints, as a state dict."""
        return self.weights_at(framework=framework)

    def component(self, number: int, *, framework: Framework = "torch") -> dict[str, Any]:
        """The direction of `scores[:, number]`, of length 1, as a state dict."""
        if number < 0:
            raise ValueError(f"components are numbered from 0, not {number}")
        basis = self._require_basis()
        return basis.state_dict(basis.directions(number + 1)[-1].copy(), framework)

    def weights_at(self, *scores: float, framework: Framework = "torch") -> dict[str, Any]:
        """The weights with these leading scores, as a state dict.

        It holds only the tensors that were analysed, so load it with `strict=False`.
        """
        basis = self._require_basis()
        weights = np.array([1, *scores], basis.dtype) @ basis.directions(len(scores))
        return basis.state_dict(weights, framework)

    def transform(self, checkpoints: Any) -> Floats:
        """The scores of other checkpoints: a state dict or a path, or a list of those."""
        basis = self._require_basis()
        single = isinstance(checkpoints, Mapping | str | os.PathLike)
        listed = [checkpoints] if single else checkpoints
        others = [open_checkpoint(checkpoint, basis.reading) for checkpoint in listed]
        return basis.scores_of(others, self.scores.shape[1])

    def plot(self) -> Figure:
        """Draws the spectrum, the scores over time and the first two against each other."""
        count = self.reliable_eigenvalues
        expected = np.array(_core.independent_eigenvalues(self.step_lengths.tolist())[:count])
        spectrum = self.eigenvalues[:count]
        return _plots.components(spectrum, expected, "ideal random walk", self.scores, self.steps)


@dataclass(frozen=True, kw_only=True)
class Run:
    """One run in a comparison."""

    input: str
    rows: int
    steps: list[int] | None
    verdict: list[str]
    long_range: LongRange | None


@dataclass(frozen=True, kw_only=True)
class Pair:
    """How two runs agree, each beside what independent walks would give."""

    first: int
    second: int
    cosine: float
    """Between their displacements from the first row to the last."""
    independent_cosine: float
    angles: list[float]
    """Between their leading subspaces, in degrees."""
    independent_angle: float
    steps: list[int]
    distances: list[float]
    independent_distances: list[float]
    cosines: list[float]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Result):
    """The components of all rows of several runs, in the order given."""

    eigenvalues: Floats
    scores: Floats
    explained_variance_ratio: Floats
    scores_in_first: Floats
    """All rows along the first run's own components."""
    gram: Floats | None

    @property
    def runs(self) -> list[Run]:
        return [build(Run, run | _verdict_in(run)) for run in self.details["runs"]]

    @property
    def pairs(self) -> list[Pair]:
        return [build(Pair, pair) for pair in self.details["pairs"]]

    def plot(self) -> Figure:
        """Draws all runs in the plane of the first two components."""
        ends = np.cumsum([run.rows for run in self.runs])
        return _plots.paths(np.split(self.scores, ends[:-1]))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SimulationResult(Components):
    """The components of a simulated walk, beside what theory expects as dims → ∞."""

    origin_distances: Floats
    predicted_eigenvalues: Floats
    """The leading ones, exact at this number of steps."""
    predicted_scores: Floats
    asymptotic_eigenvalues: Floats
    """All of them by the large-n formulas; empty with drift, decay or a start at a distance."""
    critical_radius: float | None

    def plot(self) -> Figure:
        """Draws the spectrum with its prediction, and the scores."""
        asymptotic = self.asymptotic_eigenvalues[: len(self.eigenvalues)]
        expected = asymptotic if len(asymptotic) else self.predicted_eigenvalues
        spectrum = self.eigenvalues[: self.reliable_eigenvalues]
        return _plots.components(spectrum, expected, "theory", self.scores, np.array([], np.int64))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class KernelResult(Result):
    """An uncentred kernel matrix: float64 in that precision, else float32.

    NumPy takes the result itself for `matrix`, and `from_dlpack` takes it for `array`.
    """

    tau: float
    """The mean squared norm of the rows, after any normalising."""
    finite_eigenvalues: Floats
    """With `finite_spectrum`, the centred spectrum to expect of the features; else empty."""
    _native: _core.KernelResult | None
    _importer: Callable[[Any], Any] | None = None

    @cached_property
    def matrix(self) -> NDArray[np.floating[Any]]:
        """The kernel on the host. One that lies on a GPU is copied when this is first read."""
        assert self._native is not None
        matrix: NDArray[np.floating[Any]] = self._native.to_host().to_numpy()
        return matrix

    @property
    def array(self) -> Any:
        """The kernel where it lies, without a copy: on a GPU, an array of the input's library."""
        if self._gpu is None:
            return self.matrix
        return self if self._importer is None else self._importer(self)

    @property
    def _gpu(self) -> int | None:
        return gpu_named(self.device) if self._native and self._native.on_gpu else None

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_DLPACK_HOST, 0) if self._gpu is None else (_DLPACK_CUDA, self._gpu)

    def __dlpack__(self, **request: Any) -> Any:
        target = request.get("dl_device") or self.__dlpack_device__()
        if self._native is None or self._gpu is None or target[0] == _DLPACK_HOST:
            return self.matrix.__dlpack__(**request)
        if request.get("copy") or tuple(target) != self.__dlpack_device__():
            raise BufferError(f"the kernel can only be shared as it lies, on cuda:{self._gpu}")
        # The kernel is finished, so no stream has to wait for it.
        return self._native.to_dlpack(self._gpu)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"matrix": self.matrix, "_importer": None}

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.matrix, dtype) if copy else np.asarray(self.matrix, dtype)

    def plot(self) -> Figure:
        """Draws the matrix."""
        return _plots.matrix(self.matrix)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ClusterResult(Result):
    """A clustering, and the spectrum behind it."""

    labels: Integers
    """A cluster for each of `rows`, numbered in order of first appearance."""
    rows: Integers
    """Which rows of the input were clustered."""
    activation: str
    reason: str | None
    """Why that activation, where it was chosen."""
    eigenvalues: Floats
    eigenvectors: Floats
    """The unit columns that k-means was given."""
    finite_eigenvalues: Floats
    """With `finite_spectrum`, the eigenvalues to expect of the features; else empty."""
    leading_pair: Floats
    """The first two eigenvectors, for pictures."""
    accuracy: float | None
    """Against the given labels, under the best matching."""

    def plot(self) -> Figure:
        """Draws the leading eigenvalues, and the rows in the first two eigenvectors."""
        return _plots.clusters(self.eigenvalues, self.leading_pair, self.labels)
