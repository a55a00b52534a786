"""The weights of Keras 1, which has arrays for each gate, and kernels in the dimension order."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tucano.errors import InvalidModelError, context
from tucano.frontends.keras.architecture import Layer
from tucano.frontends.keras.containers import Saved
from tucano.frontends.keras.slots import Slot, slot_names
from tucano.frontends.keras.weight_groups import OTHER_WEIGHTS, weight_groups
from tucano.frontends.keras.weight_lists import in_saved_order
from tucano.ir import DerivedTensor, Tensor

_ROLES = {
    "kernel": "W",
    "embeddings": "W",
    "recurrent_kernel": "U",
    "bias": "b",
    "carry_kernel": "W_carry",
    "carry_bias": "b_carry",
    "moving_mean": "running_mean",
    "moving_variance": "running_std",
    "alpha": "alphas",
}
# The gates in the order in which they were saved, and in that of the joined arrays.
_GATES = {"LSTM": ("icfo", "ifco"), "ConvLSTM2D": ("icfo", "ifco"), "GRU": ("zrh", "zrh")}
_NAME = re.compile(
    r"(.*?)_([WUb](?:_[icfozrh]|_carry)?|gamma|betas?|alphas|running_(?:mean|std)|[ta]_(?:left|right)"
    r"|(?:depth|point)wise_kernel)(?:_\d+)?(?::0)?"
)


class _Array(NamedTuple):
    slot: Slot
    gate: str

    @property
    def role(self) -> str:
        role = _ROLES.get(self.slot.role, self.slot.role)
        return f"{role}_{self.gate}" if self.gate else role


def keras_1_weights(model: Layer, saved: Saved) -> Iterator[tuple[Slot, Tensor]]:
    """Each slot, and its array as Keras 2 would have it."""
    for layer, (group, names) in weight_groups(model, saved).items():
        for inner in (x for x in dict.fromkeys(layer.walk()) if slot_names(x) is None):
            own = [name for name in names if inner is layer or name.startswith(f"{inner.name}_")]
            names = [name for name in names if name not in own]
            for index, name in enumerate(own):
                yield Slot(inner, str(index)), saved.weights.tensor(group + name)
        with context(node=layer.name):
            parts: dict[Slot, dict[str, Tensor]] = {}
            for (slot, gate), name in _paired(layer, in_saved_order(layer, saved), names):
                tensor = _in_later_layout(slot, saved.weights.tensor(group + name))
                parts.setdefault(slot, {})[gate] = tensor
            yield from ((slot, _joined(slot, gates)) for slot, gates in parts.items())


def _expected(slots: Sequence[Slot], names: Sequence[str]) -> list[_Array]:
    """With `consume_less="gpu"`, a recurrent layer has its gates joined already."""
    arrays = []
    for layer in (x for x in dict.fromkeys(slot.layer for slot in slots) if x.kind in _GATES):
        is_joined = any(_parsed(name) in _spellings(layer, "U") for name in names)
        if len(names) > len(slots) and not is_joined:
            own = [slot for slot in slots if slot.layer is layer]
            arrays.append([_Array(slot, gate) for gate in _GATES[layer.kind][0] for slot in own])
    starts = {gated[0].slot: gated for gated in arrays}
    split = {array.slot for gated in arrays for array in gated}
    rows = (starts.get(slot, []) if slot in split else [_Array(slot, "")] for slot in slots)
    return [array for row in rows for array in row]


def _parsed(name: str) -> tuple[str, str]:
    """The layer and the role, or empty strings."""
    found = _NAME.fullmatch(name.rpartition("/")[2])
    return (found[1], found[2]) if found else ("", "")


def _spellings(layer: Layer, role: str) -> list[tuple[str, str]]:
    return [(direction + layer.name, role) for direction in ("", "forward_", "backward_")]


def _paired(layer: Layer, slots: Sequence[Slot], names: Sequence[str]) -> list[tuple[_Array, str]]:
    """By name where the names tell, since freezing changes the order."""
    arrays, parsed = _expected(slots, names), [_parsed(name) for name in names]
    if len(arrays) != len(names):
        cause = f"the file has {len(names)} weights for a {layer.kind} that takes {len(arrays)}"
        raise InvalidModelError(cause, OTHER_WEIGHTS)
    owners = {inner: inner.name for inner in layer.walk()}
    for pair in (x for x in layer.walk() if x.kind == "Bidirectional"):
        for direction, inner in zip(("forward_", "backward_"), pair.children, strict=True):
            owners[inner] = direction + inner.name
    for wanted, stored in (
        ([(owners[array.slot.layer], array.role) for array in arrays], parsed),
        ([("", array.role) for array in arrays], [("", role) for _, role in parsed]),
    ):
        if sorted(wanted) == sorted(set(stored)):
            by_key = dict(zip(stored, names, strict=True))
            return [(array, by_key[key]) for array, key in zip(arrays, wanted, strict=True)]
    for array, name, (_, role) in zip(arrays, names, parsed, strict=True):
        if role not in ("", array.role):
            cause = f"{name!r} stands where the {array.role} of {array.slot.layer.name!r} belongs"
            raise InvalidModelError(cause, OTHER_WEIGHTS)
    return list(zip(arrays, names, strict=True))


def _in_later_layout(slot: Slot, tensor: Tensor) -> Tensor:
    kind, config, rank = slot.layer.kind, slot.layer.config, len(tensor.shape)
    if rank < 4 or not slot.role.endswith("kernel"):
        return tensor
    is_first = config.get("data_format") == "channels_first"
    if kind == "Conv1D":  # an image that is one column wide, in either order
        rows = [*config["kernel_size"], 1]
        is_first = list(tensor.shape[:2]) != rows or tensor.shape[3] != config["filters"]
    order = [*range(2, rank), 1, 0] if is_first else list(range(rank))
    if kind in ("Deconvolution2D", "Conv2DTranspose"):
        order[-2:] = order[-1], order[-2]
    shape = [tensor.shape[axis] for axis in order]
    if kind == "Conv1D" and shape.pop(1) != 1:
        raise InvalidModelError(f"{list(tensor.shape)} is no kernel of a Conv1D", OTHER_WEIGHTS)
    return DerivedTensor(tensor.dtype, shape, lambda array: array.transpose(order), [tensor])


def _joined(slot: Slot, gates: dict[str, Tensor]) -> Tensor:
    if "" in gates:
        return gates[""]
    parts = [gates[gate] for gate in _GATES[slot.layer.kind][1]]
    dtype, shape = parts[0].dtype, parts[0].shape
    if not shape or any(part.shape != shape for part in parts):
        raise InvalidModelError(f"the gates of its {slot.role} differ in shape", OTHER_WEIGHTS)
    joined = (*shape[:-1], shape[-1] * len(parts))
    return DerivedTensor(dtype, joined, lambda *arrays: np.concatenate(arrays, -1), parts)
