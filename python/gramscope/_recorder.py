"""Records a training run as it goes."""

from __future__ import annotations

import operator
import os
import threading
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gramscope import _core
from gramscope._arrays import context_for, gpu_of, take_parameters


def _tensors_in(tree: Any) -> list[Any]:
    if hasattr(tree, "__dlpack__"):
        return [tree]
    if callable(getattr(tree, "parameters", None)):
        return _tensors_in(tree.parameters())
    if isinstance(tree, Mapping):
        # JAX sorts the keys of every dict that passes through it.
        return _tensors_in([tree[key] for key in sorted(tree)])
    if isinstance(tree, Iterable) and not isinstance(tree, str | bytes):
        return [tensor for branch in tree for tensor in _tensors_in(branch)]
    raise ValueError(f"parameters are a model, or arrays in lists and dicts, not {tree!r}")


class Recorder:
    """Records every step of a training run without checkpoints, for `gramscope.pca(path)`.

        recorder = gramscope.Recorder(model, "run.gsr")
        for batch in batches:
            ...
            optimizer.step()
            recorder.record()

    `parameters` is a PyTorch module, or arrays in lists and dicts. They are recorded as step 0.
    Each step keeps `width` numbers: a seeded sign sketch of the displacement from there, computed
    where the parameters lie. The file survives a kill.

    An existing file is refused unless `resume` is set. Make the recorder after loading the
    checkpoint: it finds the step with those weights, and goes on from there.
    """

    def __init__(
        self,
        parameters: Any,
        path: str | os.PathLike[str],
        *,
        width: int = 30_000,
        seed: int = 0,
        resume: bool = False,
        threads: int = 0,
    ) -> None:
        tensors = _tensors_in(parameters)
        # A generator can be gone through only once.
        is_lasting = not isinstance(parameters, Iterable) or iter(parameters) is not parameters
        self._parameters = parameters if is_lasting else tensors
        self._gpus = set(map(gpu_of, tensors)) | {None}
        self._context = context_for(tensors, "cuda" if len(self._gpus) > 1 else "cpu", threads)
        self._lock = threading.Lock()
        options = {"width": width, "seed": seed, "resume": resume}
        native = _core.Recorder(self._context, Path(path), self._take(tensors), options)
        self._native: _core.Recorder | None = native
        self._step = native.step
        if not native.continuous:
            warnings.warn(
                f"no step in {os.fspath(path)} has these parameters, so the recording goes on "
                f"after its last step, {native.step}, unless record() is given another",
                stacklevel=2,
            )

    def _take(self, tensors: list[Any]) -> list[_core.Array]:
        if not self._gpus.issuperset(map(gpu_of, tensors)):
            raise ValueError("the parameters have moved to a GPU; make the recorder after that")
        return take_parameters(tensors, self._context)

    @property
    def step(self) -> int:
        """The step last recorded, or resumed from."""
        return self._step

    def record(self, step: int | None = None, *, parameters: Any = None) -> None:
        """Appends the present parameters, as `step` or else as the next one.

        Pass `parameters` where each step makes new arrays, as in JAX.
        """
        with self._lock:
            if self._native is None:
                raise ValueError("the recorder is closed")
            if parameters is not None:
                self._parameters = _tensors_in(parameters)
            number = None if step is None else operator.index(step)
            self._native.record(self._take(_tensors_in(self._parameters)), number)
            self._step = self._native.step

    def close(self) -> None:
        """Flushes the file to the disk, and frees it for another recorder."""
        with self._lock:
            self._native = None

    def __enter__(self) -> Recorder:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
