"""Measuring the machine."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from gramscope import _core
from gramscope._calls import deliver
from gramscope._results import Result


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BenchResult(Result):
    """Times and checks of each job on each device, as in result.json."""

    passed: bool
    """Nothing failed or was wrong. Otherwise `warnings` says what."""
    machine: dict[str, Any]
    """The measured limits of "cpu", and of "gpu", which is None without one."""
    jobs: list[dict[str, Any]]
    """Each job's measurements on "cpu" and "gpu", and its "speedup"."""


def bench(
    jobs: str | Iterable[str] = (),
    *,
    quick: bool = False,
    cpu_seconds: float | None = None,
    gpu_seconds: float | None = None,
    device: str = "auto",
    threads: int = 0,
    memory: int = 0,
) -> BenchResult:
    """Times and checks typical jobs on the CPU and, where there is one, on the GPU.

    Without `jobs` it runs all nine. Each grows until a call takes `cpu_seconds` or `gpu_seconds`,
    by default 2 and 4, or 0.25 and 1 with `quick`. A job that fails gives a warning, and does not
    stop the others. `device` names the GPU; "cpu" measures none.
    """
    options = {
        "jobs": [jobs] if isinstance(jobs, str) else list(jobs),
        "quick": quick,
        "cpu_seconds": cpu_seconds,
        "gpu_seconds": gpu_seconds,
        "device": str(device),
        "threads": threads,
        "memory": memory,
    }
    return deliver(BenchResult, _core.bench(options))
