"""Finds the ranges, masks and centroids among the variables of the library's layers.

Each layer gets them as "0", "1" and so on, in the order in which it made them.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from tucano.errors import InvalidModelError
from tucano.frontends.keras.architecture import Layer
from tucano.frontends.keras.containers import Store
from tucano.frontends.keras.hdf5 import SAVE_AGAIN
from tucano.frontends.keras.optimized.quantizers import rounded_weights
from tucano.frontends.keras.optimized.wrappers import kernels
from tucano.frontends.keras.optimized_kinds import CLUSTERING, PRUNING, QUANTIZING
from tucano.frontends.keras.slots import Slot

_END = r"(_\d+)?(:\d+)?$"
_NEEDED = re.compile(rf"(_min|_max|(^|/)mask){_END}|(^|/)cluster_centroids_(?!tf)")
_FOR_TRAINING = re.compile(
    rf"(^|/)((optimizer_step|pruning_step|threshold|\w+_tf){_END}|pulling_indices_)"
)


def by_name(
    layer: Layer, names: Sequence[str], *, is_outermost: bool
) -> tuple[list[tuple[Slot, str]], list[str]]:
    """Of the names in an `.h5`: those that the layer needs, and those that are not its own."""
    within = [name for name in names if is_outermost or layer.name in name.split("/")]
    needed = [name for name in within if _NEEDED.search(name)]
    own = {*needed, *filter(_FOR_TRAINING.search, within)}
    return _numbered(layer, needed), [name for name in names if name not in own]


def by_order(layer: Layer, paths: Sequence[str], file: Store) -> list[tuple[Slot, str]]:
    """A `.keras` names nothing, and keeps with a wrapper the weights that it has replaced."""
    tensors = [file.tensor(path) for path in paths]
    floats = [path for path, tensor in zip(paths, tensors, strict=True) if tensor.dtype.is_float]
    if layer.kind == PRUNING:
        # Each mask is followed by its threshold.
        masks = [paths[i - 1] for i, t in enumerate(tensors) if t.dtype.is_float and not t.shape]
        return _numbered(layer, masks)
    if layer.kind in CLUSTERING:
        return _replaced(layer, kernels(layer) if floats else [], floats[::2]) + _numbered(
            layer, floats[1::2]
        )
    if layer.kind not in QUANTIZING:
        return _numbered(layer, floats)
    # The count of training steps stands between the weights and the ranges.
    step = next((i for i, tensor in enumerate(tensors) if tensor.dtype.is_integer), 0)
    slots = [Slot(layer.children[0], name) for name in rounded_weights(layer)]
    weights = _replaced(layer, slots, paths[max(step - len(slots), 0) : step])
    return weights + _numbered(layer, [path for path in paths[step:] if path in floats])


def _numbered(layer: Layer, paths: Sequence[str]) -> list[tuple[Slot, str]]:
    return [(Slot(layer, str(index)), path) for index, path in enumerate(paths)]


def _replaced(layer: Layer, slots: Sequence[Slot], paths: Sequence[str]) -> list[tuple[Slot, str]]:
    if len(slots) != len(paths):
        cause = f"the file has {len(paths)} weights for a {layer.kind} that takes {len(slots)}"
        raise InvalidModelError(cause, SAVE_AGAIN, node=layer.name)
    return list(zip(slots, paths, strict=True))
