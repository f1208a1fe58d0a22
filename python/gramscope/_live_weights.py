"""The weights of a model in training, chosen as they are in checkpoints."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from gramscope import _core
from gramscope._gpu import is_torch
from gramscope._sharded import as_trained, is_dtensor
from gramscope._sources import described, is_number, is_parameter

_Leaf = tuple[tuple[str, ...], Any]
# Masks hold infinities, or the largest finite numbers in their place.
_EXTREME = 1e30


def _leaves_of(tree: Any, keys: tuple[str, ...] = ()) -> Iterator[_Leaf]:
    """The arrays and numbers with their keys, in an order that lasts. A module has no buffers."""
    if hasattr(tree, "__dlpack__") or (keys and is_number(tree)):
        yield keys or ("data",), tree
    elif callable(getattr(tree, "named_parameters", None)):
        yield from (((*keys, name), tensor) for name, tensor in tree.named_parameters())
    elif callable(getattr(tree, "parameters", None)):
        yield from _leaves_of(tree.parameters(), keys)
    elif isinstance(tree, Mapping):
        # JAX sorts the keys of every dict that passes through it.
        for key in sorted(tree):
            yield from _leaves_of(tree[key], (*keys, str(key)))
    elif isinstance(tree, Iterable) and not isinstance(tree, str | bytes):
        for place, branch in enumerate(tree):
            yield from _leaves_of(branch, (*keys, str(place)))
    elif not keys or not isinstance(tree, str | bytes | None):
        raise ValueError(f"parameters are a model, or arrays in lists and dicts, not {tree!r}")


def _is_mask(tensor: Any) -> bool:
    if is_parameter(tensor) or is_dtensor(tensor) or not hasattr(tensor, "min"):
        return False
    values = tensor.detach() if is_torch(tensor) else tensor
    lowest, highest = (0, 0) if 0 in values.shape else (float(values.min()), float(values.max()))
    return not -_EXTREME < lowest <= highest < _EXTREME


def _view_of(tensor: Any) -> Hashable:
    """Equal for tied weights. Other libraries' arrays are never taken for tied."""
    if not is_torch(tensor) or is_dtensor(tensor) or tensor.numel() == 0:
        return object()
    return tensor.device, tensor.data_ptr(), tensor.shape, tensor.stride()


class LiveWeights:
    """Follows a tree of arrays, and gives those that are weights.

    The engine chooses by keys, shapes and types. It reads no values, since they may lie on a GPU,
    so masks and tied weights are found here.
    """

    def __init__(
        self,
        tree: Any,
        include: str | Sequence[str],
        exclude: str | Sequence[str],
        weights: str | None,
    ) -> None:
        self._options = {
            "include": [include] if isinstance(include, str) else list(include),
            "exclude": [exclude] if isinstance(exclude, str) else list(exclude),
            "weights": weights,
        }
        self._keys: list[tuple[str, ...]] = []
        self._places: list[int] = []
        self.notes: list[str] = []
        self.leaves_some_out = False
        self.watch(tree)

    def watch(self, tree: Any) -> None:
        self._tree = tree
        self._leaves: list[_Leaf] | None = None
        # A generator can be gone through only once.
        if isinstance(tree, Iterator):
            leaves = list(_leaves_of(tree))
            values = as_trained([value for _, value in leaves])
            self._leaves = [(keys, value) for (keys, _), value in zip(leaves, values, strict=True)]

    def tensors(self) -> list[Any]:
        leaves = self._leaves or list(_leaves_of(self._tree))
        # An optimiser's state appears only after its first step.
        if (keys := [keys for keys, _ in leaves]) != self._keys:
            self._choose(leaves)
            self._keys = keys
        return [leaves[place][1] for place in self._places]

    def _choose(self, leaves: list[_Leaf]) -> None:
        snapshot = [described(list(keys), value) for keys, value in leaves]
        places, self.notes = _core.choose_weights(snapshot, self._options)
        self.leaves_some_out = len(places) < sum(not is_number(value) for _, value in leaves)
        first_with_view: dict[Hashable, int] = {}
        self._places = []
        for place, tensor in zip(places, as_trained([leaves[p][1] for p in places]), strict=True):
            name = ".".join(leaves[place][0])
            if len(places) > 1 and _is_mask(tensor):
                self.notes.append(
                    f'skipped "{name}", which holds infinities or NaN, as a mask does'
                )
                self.leaves_some_out = True
            elif (first := first_with_view.setdefault(_view_of(tensor), place)) != place:
                other = ".".join(leaves[first][0])
                self.notes.append(f'"{name}" is tied to "{other}", and counts once')
            else:
                self._places.append(place)
