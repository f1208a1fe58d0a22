"""Shares a GPU with the libraries whose arrays we take."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from gramscope import _core


def is_torch(data: object) -> bool:
    return "torch" in sys.modules and isinstance(data, sys.modules["torch"].Tensor)


def is_cupy(data: object) -> bool:
    return "cupy" in sys.modules and isinstance(data, sys.modules["cupy"].ndarray)


def gpu_named(device: str) -> int | None:
    """The number in a name such as "cuda:1 (NVIDIA H100)"."""
    return int(device.split()[0].removeprefix("cuda:")) if device.startswith("cuda:") else None


@contextmanager
def on_device_of(data: Any) -> Iterator[None]:
    """Makes an array's GPU current, since its library uses the current GPU's stream."""
    if is_torch(data) and data.is_cuda:
        with sys.modules["torch"].cuda.device(data.device):
            yield
    elif is_cupy(data):
        # Leaving `with data.device` would select device 0, and so create a context there.
        cuda = sys.modules["cupy"].cuda
        before = cuda.driver.ctxGetCurrent()
        cuda.runtime.setDevice(data.device.id)
        try:
            yield
        finally:
            cuda.driver.ctxSetCurrent(before)
    else:
        yield


def importer_for(data: Any) -> Callable[[Any], Any] | None:
    """The `from_dlpack` of an array's own library."""
    library: Any = sys.modules["torch"] if is_torch(data) else None
    if is_cupy(data):
        library = sys.modules["cupy"]
    elif hasattr(data, "__array_namespace__"):
        library = data.__array_namespace__()
    return getattr(library, "from_dlpack", None)


def torch_cache_note(device: str | _core.Context) -> str | None:
    """CUDA does not count as free what PyTorch has cached and is not using."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return None
    # Asking a context for its device starts CUDA, so that comes last.
    gpu = gpu_named(device if isinstance(device, str) else device.device)
    if gpu is None:
        return None
    idle = (torch.cuda.memory_reserved(gpu) - torch.cuda.memory_allocated(gpu)) >> 20
    if idle < 64:
        return None
    return (
        f"PyTorch's cache holds {idle:,} MiB of cuda:{gpu} that it is not using, "
        "which torch.cuda.empty_cache() frees"
    )


@contextmanager
def explaining_shortage(device: str | _core.Context) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        if note := torch_cache_note(device):
            raise MemoryError(f"{error}; {note}") from None
        raise


def release_memory() -> None:
    """Gives back the GPU memory and the pinned host memory that are kept to make later calls fast.

    What a living result or recorder holds stays.
    """
    _core.release_memory()
