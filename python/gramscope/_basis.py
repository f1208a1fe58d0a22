"""The components of a run, in the space of its weights."""

from __future__ import annotations

import importlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gramscope import _core

Framework = Literal["torch", "numpy"]


@dataclass(eq=False)
class Basis:
    """Reads the run again when it is first asked for a direction."""

    source: _core.Source
    result: _core.Result
    context: dict[str, Any]
    """Options, since a context would hold on to its device's memory."""
    reading: dict[str, Any]
    dims: int
    dtype: type[np.floating[Any]]
    _known: NDArray[Any] = field(default_factory=lambda: np.empty((0, 0)))

    def directions(self, components: int) -> NDArray[Any]:
        """The mean, and then so many components."""
        if len(self._known) <= components:
            out = np.empty((components + 1, self.dims), self.dtype)
            view = _core.Array(out, False, False, False)
            _core.directions(_core.Context(self.context), self.source, self.result, view)
            self._known = out
        return self._known[: components + 1]

    def state_dict(self, weights: NDArray[Any], framework: Framework) -> dict[str, Any]:
        if framework not in ("torch", "numpy"):
            raise ValueError(f"framework must be torch or numpy, not {framework!r}")
        convert = (
            importlib.import_module("torch").from_numpy if framework == "torch" else np.asarray
        )
        state: dict[str, Any] = {}
        first = 0
        for name, shape, tied in self.source.parts():
            end = first + math.prod(shape)
            state |= dict.fromkeys([name, *tied], convert(weights[first:end].reshape(shape)))
            first = end
        return state

    def scores_of(self, others: Sequence[_core.Source], components: int) -> NDArray[np.float64]:
        out = np.empty((sum(other.rows for other in others), components))
        if len(out):
            view = _core.Array(out, False, False, False)
            _core.transform(_core.Context(self.context), self.source, self.result, [*others], view)
        return out
