"""The weights of an `.h5`: a list for each outermost layer, with the trainable ones first.

The configuration does not always say what was frozen, so the weights' names go before their order.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from tucano.errors import InvalidModelError
from tucano.frontends.keras.architecture import Layer
from tucano.frontends.keras.containers import Saved
from tucano.frontends.keras.hdf5 import SAVE_AGAIN
from tucano.frontends.keras.slots import Slot, is_tfmot_layer, slot_names
from tucano.frontends.keras.weight_groups import holders_of, weight_groups

Pairs: TypeAlias = list[tuple[Slot, str]]
_NEVER_TRAINED = ("moving_", "renorm_", "mean", "variance", "count", "vector_u")
# Names that tell which weight is meant, whichever Keras wrote them.
_TELLING = frozenset(
    ["kernel", "recurrent_kernel", "bias", "gamma", "beta", "moving_mean", "moving_variance"]
)
_SAVE_AS_KERAS = "Save the model as .keras."


def listed(model: Layer, saved: Saved) -> Iterator[tuple[Slot, str]]:
    """Each slot, and the path of its array."""
    for layer, (group, names) in weight_groups(model, saved).items():
        for inner in dict.fromkeys(layer.walk()):
            if slot_names(inner) is None:
                own = [n for n in names if _may_hold(layer, inner, n)]
                names = [name for name in names if name not in own]
                yield from ((Slot(inner, str(i)), group + n) for i, n in enumerate(own))
            elif is_tfmot_layer(inner):
                from tucano.frontends.keras.optimized.variables import by_name

                pairs, names = by_name(inner, names, is_outermost=inner is layer)
                yield from ((slot, group + name) for slot, name in pairs)
        # The state of a random layer's generator.
        names = [name for name in names if _role(name) != "StateVar"]
        slots = in_saved_order(layer, saved)
        updates = _unrecorded_updates(slots, names)
        names = [name for name in names if name not in updates]
        _check_count(layer, slots, names)
        for slot, name in _paired(layer, slots, names):
            if slot.role != _role(name) and {slot.role, _role(name)} <= _TELLING:
                cause = f"{name!r} stands where the {slot.role} of {slot.layer.name!r} belongs"
                raise InvalidModelError(cause, _SAVE_AS_KERAS, node=layer.name)
            yield slot, group + name
            for part in "ab":
                if (update := "/".join([*_scopes(name), f"lora_{_role(name)}_{part}"])) in updates:
                    yield Slot(slot.layer, f"lora_{slot.name}_{part}"), group + update
                    updates.remove(update)
        if updates:
            cause = f"{updates[0]!r} is the update of no weight that the file has"
            raise InvalidModelError(cause, _SAVE_AS_KERAS, node=layer.name)


def in_saved_order(layer: Layer, saved: Saved) -> list[Slot]:
    """Its slots and those of the layers in it, as far as the configuration tells their order."""
    trainable, fixed = _split(layer, saved.version >= (3, 0))
    return list(dict.fromkeys([*trainable, *fixed]))


def _unrecorded_updates(slots: Sequence[Slot], names: Sequence[str]) -> list[str]:
    """The arrays of LoRA that the configuration lacks, as on a projection of an attention."""
    updates = [name for name in names if _role(name).startswith("lora_")]
    recorded = {slot.layer.name for slot in slots if slot.name.startswith("lora_")}
    if len(updates) <= sum(slot.name.startswith("lora_") for slot in slots):
        return []
    return [name for name in updates if recorded.isdisjoint(_scopes(name)[-1:])]


def is_out_of_order(model: Layer, saved: Saved) -> bool:
    """Whether Keras, which goes by their order, would give weights to the wrong slots."""
    pairs = set(listed(model, saved))
    for layer, (group, names) in weight_groups(model, saved).items():
        paths = [group + name for name in names if _role(name) != "StateVar"]
        if not pairs.issuperset(zip(in_saved_order(layer, saved), paths, strict=False)):
            return True
    return False


def _may_hold(outer: Layer, inner: Layer, name: str) -> bool:
    """Keras 2 names the weights of a time-distributed layer after its wrapper."""
    wrappers = [x for x in outer.walk() if x.kind == "TimeDistributed" and inner in x.children]
    return outer in (inner, *wrappers) or any(x.name in _scopes(name) for x in (inner, *wrappers))


def _check_count(layer: Layer, slots: Sequence[Slot], names: Sequence[str]) -> None:
    if len(slots) == len(names):
        return
    cause = f"the file has {len(names)} weights for a {layer.kind} that takes {len(slots)}"
    remedy = f"{SAVE_AGAIN} If {layer.kind} is a class of your own, export a SavedModel."
    raise InvalidModelError(cause, remedy, node=layer.name)


def _role(name: str) -> str:
    return re.sub(r"(_\d+)?(:\d+)?$", "", name.rpartition("/")[2])


def _scopes(name: str) -> list[str]:
    return name.split("/")[:-1]


def _own(layer: Layer) -> list[Slot]:
    names = slot_names(layer) or []
    if names and layer.config.get("lora_rank"):
        names += [f"lora_{names[0]}_a", f"lora_{names[0]}_b"]
    return [Slot(layer, name) for name in names]


def _split(layer: Layer, keras_3: bool) -> tuple[list[Slot], list[Slot]]:
    """Its trainable weights and the others, as Keras lists them."""
    own = _own(layer)
    adapted = own[:1] if layer.config.get("lora_rank") else []
    fixed = [slot for slot in own if slot.role.startswith(_NEVER_TRAINED) or slot in adapted]
    trainable = [slot for slot in own if slot not in fixed]
    for child in layer.children:
        more = _split(child, keras_3)
        trainable, fixed = trainable + more[0], fixed + more[1]
    if layer.config.get("trainable", True):
        return trainable, fixed
    if keras_3:
        return [], [slot for inner in layer.walk() for slot in _own(inner)]
    return [], trainable + fixed


def _paired(layer: Layer, slots: Sequence[Slot], names: Sequence[str]) -> Pairs:
    """By name as far down as the names tell the owners apart, and from there on by order."""
    if not layer.children:
        return _by_role(slots, names)
    parts = _parts(layer)
    owners = {inner: part for part in parts for inner in part.walk()}
    owned: dict[Layer, list[Slot]] = {part: [] for part in parts}
    if all(slot.layer in owners for slot in slots):
        for slot in slots:
            owned[owners[slot.layer]].append(slot)
        for guesses in _guessed_owners(layer, [part for part in parts if owned[part]], names):
            found: dict[Layer | None, list[str]] = {}
            for name, part in zip(names, guesses, strict=True):
                found.setdefault(part, []).append(name)
            if all(len(found.get(part, ())) == len(owned[part]) for part in parts):
                return [pair for x in parts for pair in _paired(x, owned[x], found.get(x, []))]
    return list(zip(slots, names, strict=True))


def _parts(layer: Layer) -> list[Layer]:
    """Its children, with the layers of a model in that model's place."""
    nested = (_parts(child) if child.is_model else [child] for child in layer.children)
    return list(dict.fromkeys(part for parts in nested for part in parts))


def _guessed_owners(
    layer: Layer, parts: Sequence[Layer], names: Sequence[str]
) -> Iterator[Sequence[Layer | None]]:
    """Ways to read from the names which part each belongs to."""
    if len(parts) == 1:
        yield [parts[0]] * len(names)
    if layer.kind == "Bidirectional":
        directions = dict(zip(("forward", "backward"), layer.children, strict=True))
        marks = (re.findall(r"(?:^|/)(forward|backward)_", name) for name in names)
        yield [directions[found[-1]] if found else None for found in marks]
    holders = holders_of(parts)
    yield [_holder(_scopes(name), holders) for name in names]
    # A layer that is built again in one TensorFlow graph gets a number after its name.
    yield [_holder([re.sub(r"_\d+$", "", s) for s in _scopes(name)], holders) for name in names]


def _holder(scopes: Sequence[str], holders: Mapping[str, set[Layer]]) -> Layer | None:
    named = [holders[scope] for scope in scopes if scope in holders]
    common = set.intersection(*named) if named else set()
    return common.pop() if len(common) == 1 else None


def _by_role(slots: Sequence[Slot], names: Sequence[str]) -> Pairs:
    """Of one layer, any of whose variables or projections may have been frozen."""
    plain = {_role(name): name for name in names}
    projected = {"/".join([*_scopes(name)[-1:], _role(name)]): name for name in names}
    projected = {key.removeprefix("attention_"): name for key, name in projected.items()}
    for found, keys in (
        (plain, [slot.role for slot in slots]),
        (projected, [slot.name.replace("_dense/", "/") for slot in slots]),
    ):
        if sorted(found) == sorted(keys):
            return [(slot, found[key]) for slot, key in zip(slots, keys, strict=True)]
    return list(zip(slots, names, strict=True))
