"""The order in which a Functional model's layers are called."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from tucano.errors import InvalidModelError
from tucano.frontends.keras.architecture import Layer, Source, sources

# A layer's name, and which of its calls is meant.
Step: TypeAlias = tuple[str, int]
DAMAGED = "The model's configuration is damaged: save it again."


def schedule(model: Layer, wanted: Sequence[Source], given: Sequence[str]) -> list[Step]:
    """The calls that the wanted tensors need, each after those that it takes tensors from."""
    needs = {
        (name, index): [(s.layer, s.call) for s in sources(arguments) if s.layer not in given]
        for name, calls in model.calls.items()
        for index, arguments in enumerate(calls)
        if name not in given
    }
    needed = _depth_first([(s.layer, s.call) for s in wanted if s.layer not in given], needs)
    if _changes_masks(model):
        return _by_depth(list(needed), needs)
    return list(_depth_first([step for step in needs if step in needed], needs))


def _depth_first(ends: Sequence[Step], needs: Mapping[Step, Sequence[Step]]) -> dict[Step, None]:
    order: dict[Step, None] = {}
    for end in ends:
        path = {end: None}
        while path:
            if (step := next(reversed(path))) not in needs:
                raise InvalidModelError(f"nothing computes {step[0]!r}", DAMAGED)
            earlier = next((s for s in needs[step] if s not in order), None)
            if earlier is None:
                order[path.popitem()[0]] = None
            elif earlier in path:
                raise InvalidModelError(f"{earlier[0]!r} depends on itself", DAMAGED)
            else:
                path[earlier] = None
    return order


def _changes_masks(model: Layer) -> bool:
    """Whether a call may set or remove the mask of its own input, for later calls to see."""
    return any(
        layer.kind == "MultiHeadAttention"
        or (layer.is_model and any(call.named.get("mask") for call in model.calls[child.name]))
        for child in model.children
        for layer in child.walk()
    )


def _by_depth(steps: Sequence[Step], needs: Mapping[Step, Sequence[Step]]) -> list[Step]:
    """Keras's own order: the farthest from the outputs first, and ties as met from the end."""
    depths: dict[Step, int] = {}
    of_layers: dict[str, int] = {}
    for step in reversed(steps):
        depth = max(depths.get(step, 0), of_layers.get(step[0], 0))
        depths[step] = of_layers[step[0]] = depth
        for earlier in needs[step]:
            depths[earlier] = max(depths.get(earlier, 0), depth + 1)
    return sorted(depths, key=lambda step: -depths[step])
