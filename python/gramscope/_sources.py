"""Training runs as the engine reads them: from files, or from state dicts in memory."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gramscope import _core
from gramscope._arrays import gpu_of, take
from gramscope._gpu import is_cupy, is_torch

# How the engine opens a path.
AS_MATRIX, AS_RUN, AS_CHECKPOINT = range(3)


def paths_in(data: Any) -> list[Path]:
    items = data if isinstance(data, list | tuple) else [data]
    are_paths = all(isinstance(item, str | os.PathLike) for item in items)
    return [Path(item) for item in items] if are_paths else []


def are_state_dicts(data: Any) -> bool:
    return isinstance(data, list | tuple) and any(isinstance(item, Mapping) for item in data)


def on_host(array: Any) -> Any:
    if gpu_of(array) is None:
        return array
    if is_torch(array):
        return array.detach().cpu()
    return sys.modules["cupy"].asnumpy(array) if is_cupy(array) else np.asarray(array)


def _named_arrays(
    state: Mapping[Any, Any], context: _core.Context, prefix: str = ""
) -> list[tuple[str, list[int], _core.Array]]:
    """The floating-point tensors, with the keys of nested dicts joined by dots."""
    arrays = []
    for key, value in state.items():
        if isinstance(value, Mapping):
            arrays += _named_arrays(value, context, f"{prefix}{key}.")
        elif "float" in str(getattr(value, "dtype", "")):
            taken = take(on_host(value), context, flat=True)
            arrays.append((f"{prefix}{key}", list(value.shape), taken))
    return arrays


def open_state_dicts(states: Sequence[Any], reading: dict[str, Any]) -> _core.Source:
    if not all(isinstance(state, Mapping) for state in states):
        raise ValueError("a list of state dicts must hold nothing else")
    context = _core.Context({"device": "cpu"})
    return _core.open_arrays([_named_arrays(state, context) for state in states], reading)


def open_run(data: Any, reading: dict[str, Any]) -> _core.Source:
    if paths := paths_in(data):
        return _core.open_source(paths, AS_RUN, reading)
    if are_state_dicts(data):
        return open_state_dicts(data, reading)
    rows = on_host(data if hasattr(data, "shape") else np.asarray(data))
    if "float" not in str(rows.dtype):
        rows = np.asarray(rows, np.float64)
    return open_state_dicts([{"data": row} for row in rows], reading)


def open_checkpoint(checkpoint: Any, reading: dict[str, Any]) -> _core.Source:
    if isinstance(checkpoint, Mapping):
        return open_state_dicts([checkpoint], reading)
    if not isinstance(checkpoint, str | os.PathLike):
        raise ValueError(f"a checkpoint is a state dict or a path, not {type(checkpoint).__name__}")
    return _core.open_source([Path(checkpoint)], AS_CHECKPOINT, reading)
