"""Takes in other libraries' arrays through DLPack."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from gramscope import _core
from gramscope._gpu import explaining_shortage, is_cupy, is_torch, on_device_of

# DLPack's numbers for kinds of memory and of elements.
_HOST_MEMORY = (1, 3)
_CUDA_MEMORY = (2, 13)
_COMPLEX = 5


def _is_for_numpy(data: object) -> bool:
    """A kernel's result stands for its `matrix`, which any device can take."""
    return (
        isinstance(data, np.ndarray)
        or hasattr(data, "_importer")
        or not hasattr(data, "__dlpack__")
    )


def _refuse_sharded(data: Any) -> None:
    """Through DLPack, such an array would show as one shard, or as nothing."""
    kind = type(data).__name__
    in_pieces = kind == "FlatParameter" or getattr(data, "_fsdp_flattened", False)
    if is_torch(data) and (kind in ("DTensor", "ShardedTensor") or in_pieces):
        name = "parameter of FullyShardedDataParallel" if in_pieces else kind
        raise ValueError(
            f"a {name} is sharded over processes; gather it into a plain tensor first, "
            "or for the recorder, shard the model with fully_shard"
        )
    if len(getattr(getattr(data, "sharding", None), "device_set", ())) > 1:
        raise ValueError(
            f"the JAX array lies on {len(data.sharding.device_set)} devices; "
            "move it to one with jax.device_put"
        )


def gpu_of(data: Any) -> int | None:
    """The number of the CUDA device that holds an array."""
    _refuse_sharded(data)
    if is_torch(data) and data.is_cuda:
        return int(data.get_device())
    if _is_for_numpy(data) or not hasattr(data, "__dlpack_device__"):
        return None
    memory, number = data.__dlpack_device__()
    if memory not in _HOST_MEMORY + _CUDA_MEMORY:
        raise ValueError("the array is neither on the host nor on a CUDA device; move it to one")
    return int(number) if memory in _CUDA_MEMORY else None


def context_for(
    arrays: Iterable[Any], device: str, threads: int = 0, memory: int = 0
) -> _core.Context:
    """A context on the GPU that holds the arrays, if one does."""
    homes = sorted({f"cuda:{gpu}" for gpu in map(gpu_of, arrays) if gpu is not None})
    if len(homes) > 1:
        raise ValueError(f"the arrays lie on {' and '.join(homes)}, but must share one GPU")
    device = str(device)
    if homes and device not in ("auto", "cuda", homes[0]):
        raise ValueError(f"the array lies on {homes[0]}, but the device is {device}")
    chosen = homes[0] if homes else device
    with explaining_shortage("cuda:0" if chosen == "cuda" else chosen):
        return _core.Context({"device": chosen, "threads": threads, "memory": memory})


def _from_numpy(data: Any, flat: bool) -> _core.Array:
    if np.ma.is_masked(data):
        raise ValueError("the array has masked values; fill them or drop their rows")
    if hasattr(data, "nnz"):
        raise ValueError("the matrix is sparse; make it dense first")
    array = np.asarray(data)
    if array.dtype.kind in "cSUMm":
        raise ValueError(f"the array must hold real numbers, not {array.dtype}")
    if array.dtype.name == "bfloat16":
        return _core.Array(np.require(array.view(np.uint16), None, ["C", "A"]), False, flat, True)
    if array.dtype in (np.float16, np.float32, np.float64) and array.flags.aligned:
        taken = _core.Array(array, False, flat, False)
        if taken.usable:
            return taken
    narrow = array.dtype.itemsize <= 2 or array.dtype.char == "f"
    try:
        converted = np.array(array, np.float32 if narrow else np.float64, order="C")
    except TypeError as error:
        raise ValueError(f"the array must hold real numbers: {error}") from error
    return _core.Array(converted, False, flat, False)


def _converted(data: Any, taken: _core.Array, on_gpu: bool) -> Any:
    """A contiguous copy in a floating type that keeps the values, made where they lie."""
    narrow = taken.bits <= 16 or str(getattr(data, "dtype", "")).endswith("float32")
    if is_torch(data):
        return (data.float() if narrow else data.double()).contiguous()
    if is_cupy(data):
        return data.astype("float32" if narrow else "float64", order="C")
    if not on_gpu:
        return np.asarray(data) if hasattr(data, "__array__") else np.from_dlpack(data)
    if hasattr(data, "astype"):
        # JAX has float64 only on request, and `float` is the widest type that it allows.
        return data.astype("float32" if narrow else float)
    raise ValueError("an array on a GPU must have a floating type and contiguous rows")


def _export(data: Any, context: _core.Context, flat: bool) -> _core.Array:
    on_gpu = gpu_of(data) is not None
    if not on_gpu:
        return _core.Array(data.__dlpack__(), False, flat, False)
    # Told our stream, the array's library makes it wait for the work that fills the array.
    return _core.Array(data.__dlpack__(stream=context.stream), True, flat, False)


def _through_dlpack(data: Any, context: _core.Context, flat: bool) -> _core.Array:
    try:
        taken = _export(data, context, flat)
    except BufferError as error:
        raise ValueError(f"the array cannot be shared: {error}") from error
    if taken.code == _COMPLEX:
        raise ValueError("the array must hold real numbers, not complex ones")
    if not taken.usable:
        copy = _converted(data, taken, gpu_of(data) is not None)
        is_numpy = isinstance(copy, np.ndarray)
        taken = _from_numpy(copy, flat) if is_numpy else _export(copy, context, flat)
    if not taken.usable:
        raise ValueError("the array's rows must be contiguous")
    return taken


def take(data: Any, context: _core.Context, flat: bool = False) -> _core.Array:
    """An array as the engine reads it: itself, unless its type or layout needs a copy.

    Its first axis gives the rows. With `flat` it is one row.
    """
    if is_torch(data):
        data = data.detach().resolve_neg()
    if _is_for_numpy(data):
        taken = _from_numpy(data, flat)
    else:
        with on_device_of(data):
            taken = _through_dlpack(data, context, flat)
    if not flat and taken.axes < 2:
        raise ValueError(f"the array needs rows and columns, but has {taken.axes} axes")
    return taken


def take_parameters(tensors: Iterable[Any], context: _core.Context) -> list[_core.Array]:
    """Each array as one row.

    For a model's hundreds of tensors, `take` would cost more than their sketch. PyTorch has one
    current stream on a device, so only its first tensor there has to order ours behind that.
    """
    torch: Any = sys.modules.get("torch")
    plain = (torch.Tensor, torch.nn.Parameter) if torch else ()
    ordered = set()

    def take_one(tensor: Any) -> _core.Array:
        if type(tensor) not in plain or tensor.layout != torch.strided or tensor.is_neg():
            return take(tensor, context, flat=True)
        if tensor.device in ordered:
            taken = _core.Array(torch.to_dlpack(tensor), tensor.is_cuda, True, False)
            if taken.usable:
                return taken
        ordered.add(tensor.device)
        return take(tensor, context, flat=True)

    return [take_one(tensor) for tensor in tensors]
