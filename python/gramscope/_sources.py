"""Training runs as the engine reads them: from files, or from state dicts in memory."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gramscope import _core
from gramscope._arrays import gpu_of, take
from gramscope._gpu import is_cupy, is_torch

# How the engine opens a path.
AS_MATRIX, AS_RUN, AS_CHECKPOINT = range(3)
_DEEPEST = 64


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


def _leaves_of(tree: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[list[str], Any]]:
    """The arrays in nested dicts, lists and modules, and the numbers in dicts, with their keys."""
    if len(keys) > _DEEPEST:
        raise ValueError(f"a state dict nests deeper than the limit of {_DEEPEST} levels")
    if is_number(tree) or (hasattr(tree, "shape") and hasattr(tree, "dtype")):
        yield list(keys), tree
    elif isinstance(tree, Mapping):
        for key, value in tree.items():
            yield from _leaves_of(value, (*keys, str(key)))
    elif isinstance(tree, list | tuple):
        for place, value in enumerate(tree):
            if value is not tree and not is_number(value):
                yield from _leaves_of(value, (*keys, str(place)))
    elif callable(getattr(tree, "named_parameters", None)):
        yield from _leaves_of(tree.state_dict(), keys)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number)


def is_parameter(array: Any) -> bool:
    """Whether PyTorch trains it. A loss requires gradients too, but is no `Parameter`."""
    is_registered = is_torch(array) and isinstance(array, sys.modules["torch"].nn.Parameter)
    return bool(is_registered and array.requires_grad)


def _other_type(array: Any) -> str:
    """The name of its type, unless it is a dense array of a floating type that the engine reads."""
    name = str(getattr(array, "dtype", "float32")).rpartition(".")[2]
    if is_torch(array) and array.layout != sys.modules["torch"].strided:
        return str(array.layout)
    return "" if "float" in name and not name.startswith("float8") else name


def described(keys: list[str], value: Any) -> _core.StateLeaf:
    """A leaf as the selection takes it, without its data."""
    if is_number(value):
        return keys, [], "", True, False, None
    shape = list(getattr(value, "shape", ()))
    return keys, shape, _other_type(value), False, is_parameter(value), None


def _with_data(keys: list[str], value: Any, context: _core.Context) -> _core.StateLeaf:
    leaf = described(keys, value)
    other_type, data = leaf[2], None
    if is_number(value):
        data = take(np.array([value], np.float64), context, flat=True)
    elif not other_type:
        data = take(on_host(value), context, flat=True)
    elif other_type.startswith(("int", "uint", "bool")):
        data = _core.Array(np.require(on_host(value), None, ["C", "A"]), False, True, False)
    return (*leaf[:-1], data)


def open_state_dicts(states: Sequence[Any], reading: dict[str, Any]) -> _core.Source:
    if not all(isinstance(state, Mapping) for state in states):
        raise ValueError("a list of state dicts must hold nothing else")
    context = _core.Context({"device": "cpu"})
    rows = [
        [
            _with_data(keys, value, context)
            for keys, value in _leaves_of(state)
            if not _is_text(value)
        ]
        for state in states
    ]
    return _core.open_arrays(rows, reading)


def _is_text(array: Any) -> bool:
    return isinstance(array, np.ndarray | np.generic) and array.dtype.kind in "OUS"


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
