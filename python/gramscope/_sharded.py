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


def as_trained(tensors: list[Any]) -> list[Any]:
    """The tensors, with FSDP's shards in place of any copies that it has gathered.

    After a forward pass without a backward one, `fully_shard` leaves such copies in the model, in
    the type that it computes in. Nothing on a copy leads to its shard, and `reshard()` would serve
    neither a submodule nor a list of parameters, so this reads FSDP's own register.
    """
    register = sys.modules.get("torch.distributed._composable_state")
    if register is None:
        return tensors
    shards = {}
    for module in list(register._module_state_mapping):
        state = register._get_module_state(module)
        groups = getattr(state, "_fsdp_param_groups", None)
        if groups is None:  # Earlier versions have one group at most.
            groups = [getattr(state, "_fsdp_param_group", None)]
        for parameter in (each for group in groups if group for each in group.fsdp_params):
            for name in ("_unsharded_param", "_sharded_post_forward_param"):
                shards[id(getattr(parameter, name, None))] = parameter.sharded_param
    return [shards.get(id(tensor), tensor) for tensor in tensors]


def _device_for_sums(tensors: list[Any]) -> str:
    """A kind of device that the default process group serves; the model's own, if it does."""
    # Such as "cpu:gloo,cuda:nccl", whatever the group calls its backend.
    config: str = sys.modules["torch.distributed"].get_backend_config()
    served = [pair.partition(":")[0] for pair in config.split(",")]
    meshes = (tensor.device_mesh.device_type for tensor in tensors if is_dtensor(tensor))
    return next((kind for kind in meshes if kind in served), served[0])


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
    sums = torch.tensor(own, dtype=torch.float64, device=_device_for_sums(tensors))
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
