"""What a job would do, without doing it."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ParamSpec

from gramscope import _arguments, _calls, _core
from gramscope._results import build

_P = ParamSpec("_P")
_PLANNERS: dict[Any, tuple[Any, Any]] = {
    _calls.simulate: (_arguments.simulate_arguments, _core.plan_simulate),
    _calls.pca: (_arguments.pca_arguments, _core.plan_pca),
    _calls.compare: (_arguments.compare_arguments, _core.plan_compare),
    _calls.kernel: (_arguments.kernel_arguments, _core.plan_kernel),
    _calls.cluster: (_arguments.cluster_arguments, _core.plan_cluster),
}


@dataclass(frozen=True, kw_only=True)
class Pass:
    """One pass over the data, or over a kernel, in panels or tiles of one size."""

    work: str
    product: str
    panels: int
    panel_rows: int
    panel_cols: int


@dataclass(frozen=True, repr=False, kw_only=True)
class Plan:
    """The choices and costs of a job. Sizes are in bytes."""

    work: str
    device: str
    precision: str
    product: str
    """The type of the large products."""
    fallback: str | None
    """The product of a second pass, which is made only if the first cannot show its bound."""
    solver: str | None
    passes: list[Pass]
    memory: float
    """On the device, at the peak."""
    host_memory: float
    read_bytes: float
    operations: float
    seconds: float
    """An estimate from nominal rates, without the fallback."""
    notes: list[str]
    warnings: list[str]
    details: dict[str, Any]
    """All that `--dry-run --json` prints, with the tensors and the order that were chosen."""
    _summary: str

    def __repr__(self) -> str:
        return self._summary.rstrip()


def plan(job: Callable[_P, Any], /, *args: _P.args, **kwargs: _P.kwargs) -> Plan:
    """The plan that `job(*args, **kwargs)` would follow now.

    `job` is `simulate`, `pca`, `compare`, `kernel` or `cluster`. Files are opened, but no pass over
    them is made. It raises what the job would raise before its work, such as MemoryError.
    """
    if not callable(job) or job not in _PLANNERS:
        names = ", ".join(f"gramscope.{known.__name__}" for known in _PLANNERS)
        raise ValueError(f"job must be one of the functions {names}, not {job!r}")
    arguments_of, planner = _PLANNERS[job]
    given = inspect.signature(job).bind(*args, **kwargs)
    given.apply_defaults()
    native = planner(*arguments_of(given.arguments))
    details = json.loads(native.json())
    passes = [build(Pass, entry) for entry in details["passes"]]
    more = {"passes": passes, "details": details, "_summary": native.summary()}
    planned: Plan = build(Plan, details | more)
    return planned
