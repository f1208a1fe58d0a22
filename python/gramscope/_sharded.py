"""Parameters that FSDP has sharded over processes, each of which sketches its own part."""

import math
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from gramscope import _core
from gramscope._arrays import take_parameters
from gramscope._gpu import is_torch

_T = TypeVar("_T")


def is_dtensor(tensor: Any) -> bool:
    return is_torch(tensor) and type(tensor).__name__ == "DTensor"


def local_part(tensor: Any) -> Any:
    return tensor.detach().to_local() if is_dtensor(tensor) else tensor


def _first_in_whole(tensor: Any) -> int | None:
    """Where this process's part starts, or None where another process has the same part."""
    distributed = sys.modules["torch.distributed"]
    if not is_dtensor(tensor):
        return 0 if distributed.get_rank() == 0 else None
    mesh = tensor.device_mesh
    if mesh.size() != distributed.get_world_size():
        raise ValueError("a DTensor must span all processes; pipeline stages are not recorded")
    first, rows, is_copy = 0, len(tensor) if tensor.ndim else 1, False
    for axis, placement in enumerate(tensor.placements):
        place = mesh.get_coordinate()[axis]
        if placement.is_replicate():
            is_copy = is_copy or place > 0
        elif type(placement).__name__ == "Shard" and placement.dim == 0:
            # As torch.chunk cuts them.
            each = -(-rows // mesh.size(axis))
            skipped = min(place * each, rows)
            first, rows = first + skipped, min(each, rows - skipped)
        else:
            raise ValueError(
                f"a DTensor is placed as {placement!r}, but only FSDP's Shard(0) and Replicate "
                "are recorded"
            )
    return None if is_copy else first * math.prod(tensor.shape[1:])


def sketch_together(
    tensors: list[Any], context: _core.Context, options: dict[str, Any]
) -> tuple[list[float], list[int]]:
    """The whole model's sketch and the sizes of its tensors. Every process calls it."""
    sizes = [math.prod(tensor.shape) for tensor in tensors]
    shards, firsts, start = [], [], 0
    for tensor, size in zip(tensors, sizes, strict=True):
        if (first := _first_in_whole(tensor)) is not None and math.prod(local_part(tensor).shape):
            shards.append(local_part(tensor))
            firsts.append(start + first)
        start += size
    own = _core.sketch(context, take_parameters(shards, context), firsts, options)
    torch: Any = sys.modules["torch"]
    on_gpu = "nccl" in torch.distributed.get_backend()
    sums = torch.tensor(own, dtype=torch.float64, device="cuda" if on_gpu else "cpu")
    torch.distributed.all_reduce(sums)
    return sums.tolist(), sizes


def on_first_process(action: Callable[[], _T]) -> _T:
    """Gives every process its result, or its error, so that none waits for one that has failed."""
    distributed = sys.modules["torch.distributed"]
    outcome: list[Any] = [None]
    if distributed.get_rank() == 0:
        try:
            outcome[0] = action()
        except (ValueError, OSError) as error:
            outcome[0] = error
    distributed.broadcast_object_list(outcome)
    if isinstance(outcome[0], Exception):
        raise outcome[0]
    result: _T = outcome[0]
    return result
