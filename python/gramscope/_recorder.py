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
from gramscope._sharded import as_trained, is_dtensor, local_part, on_first_process, sketch_together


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
    checkpoint: it finds the step with those weights, and goes on from there. Another run's weights
    are refused.

    Under FSDP every process makes the recorder and calls `record`, and the first one writes.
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
        tensors = as_trained(_tensors_in(parameters))
        # A generator can be gone through only once.
        is_lasting = not isinstance(parameters, Iterable) or iter(parameters) is not parameters
        self._parameters = parameters if is_lasting else tensors
        self._sharded = any(map(is_dtensor, tensors))
        local = list(map(local_part, tensors))
        self._gpus = set(map(gpu_of, local)) | {None}
        self._context = context_for(local, "cuda" if len(self._gpus) > 1 else "cpu", threads)
        self._lock = threading.Lock()
        self._options = {"width": width, "seed": seed, "resume": resume}
        self._native: _core.Recorder | None = None
        self._closed = False
        if self._sharded:
            sums, sizes = sketch_together(tensors, self._context, self._options)

            def open_file() -> tuple[int, bool]:
                self._native = _core.Recorder(self._context, Path(path), sums, sizes, self._options)
                return self._native.step, self._native.continuous

            self._step, continuous = on_first_process(open_file)
        else:
            taken = self._take(tensors)
            self._native = _core.Recorder(self._context, Path(path), taken, self._options)
            self._step, continuous = self._native.step, self._native.continuous
        if not continuous:
            warnings.warn(
                f"no step in {os.fspath(path)} has exactly these parameters, so the recording goes "
                f"on after the nearest, {self._step}, unless record() is given another",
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
        """Appends the present parameters, as `step` or else as the next one. Steps must rise.

        Pass `parameters` where each step makes new arrays, as in JAX.
        """
        with self._lock:
            if self._closed:
                raise ValueError("the recorder is closed")
            if parameters is not None:
                self._parameters = _tensors_in(parameters)
            number = None if step is None else operator.index(step)
            tensors = _tensors_in(self._parameters)
            if self._sharded:
                sums, sizes = sketch_together(as_trained(tensors), self._context, self._options)
                native: Any = self._native
                on_first_process(lambda: native.record_sketch(sums, sizes, number))
            elif self._native is not None:
                self._native.record(self._take(tensors), number)
            self._step = self._step + 1 if number is None else number

    def close(self) -> None:
        """Flushes the file to the disk, and frees it for another recorder."""
        with self._lock:
            self._native, self._closed = None, True

    def __enter__(self) -> Recorder:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
