"""Which of a file's lists of weights belongs to each outermost layer."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tucano.errors import InvalidModelError
from tucano.frontends.keras.architecture import Layer
from tucano.frontends.keras.containers import Saved
from tucano.frontends.keras.slots import slot_names

OTHER_WEIGHTS = "Use the weights that were saved from this model."


class Group(NamedTuple):
    """The path of an array is the prefix and its name."""

    prefix: str = ""
    names: Sequence[str] = ()


def weight_groups(model: Layer, saved: Saved) -> dict[Layer, Group]:
    """By the layers' names if the file has those. Else by their order, as `load_weights` goes."""
    if saved.layout == "names":
        return _by_scope(model, saved.weights.datasets)
    layers, stored = list(dict.fromkeys(model.children)), _stored_groups(saved)
    filled = [name for name, group in stored.items() if group.names]
    # The first releases do not save the name of a nested Sequential.
    is_one_file = not saved.files and all(x.name in stored for x in layers if x.is_sequential)
    named = [layer.name for layer in layers if stored.get(layer.name, Group()).names]
    # Releases list the layers of a Functional model in different orders.
    names_fit = named == filled if model.is_sequential else set(named) == set(filled)
    if is_one_file or names_fit:
        return {x: stored.get(x.name) or _group(saved, x.name) for x in model.children}
    weighted = [layer for layer in layers if any(map(slot_names, layer.walk()))]
    if len(weighted) < len(filled):  # so the layers of the user's own have some
        weighted = [x for x in layers if x in weighted or any(map(_is_unknown, x.walk()))]
    if len(weighted) != len(filled):
        cause = f"the file has weights for {len(filled)} layers, and the model has {len(weighted)}"
        raise InvalidModelError(cause, OTHER_WEIGHTS, file=next(iter(saved.files), None))
    paired = zip(weighted, (stored[name] for name in filled), strict=True)
    return dict.fromkeys(layers, Group()) | dict(paired)


def _is_unknown(layer: Layer) -> bool:
    return layer.kind not in ("InputLayer", "Lambda") and slot_names(layer) is None


def _group(saved: Saved, name: str) -> Group:
    path = f"{saved.group}/{name}" if saved.group else name
    return Group(f"{path}/", saved.weights.names(path, "weight_names"))


def _stored_groups(saved: Saved) -> dict[str, Group]:
    if names := saved.layer_names:
        return {name: _group(saved, name) for name in names}
    # Before Keras 1, layers and weights have only numbers.
    matches = (re.fullmatch(r"layer_(\d+)/param_(\d+)", x) for x in saved.weights.datasets)
    numbered: dict[str, list[str]] = {}
    for layer, weight in sorted((int(found[1]), int(found[2])) for found in matches if found):
        numbered.setdefault(f"layer_{layer}/", []).append(f"param_{weight}")
    return {prefix: Group(prefix, names) for prefix, names in numbered.items()}


def _by_scope(model: Layer, names: Sequence[str]) -> dict[Layer, Group]:
    layers, holders = list(dict.fromkeys(model.children)), holders_of(model.children)
    own: dict[Layer, list[str]] = {layer: [] for layer in layers}
    for name in names:
        scopes = name.split("/")[:-1]
        # The outermost scope that tells. A layer that was built again has a number after its name.
        spellings = [*scopes, *(re.sub(r"_\d+$", "", scope) for scope in scopes)]
        if not (named := [holders[x] for x in spellings if len(holders.get(x, ())) == 1]):
            cause = f"the weight {name!r} belongs to no one layer of the model"
            raise InvalidModelError(cause, "Convert the Keras model that this was made from.")
        own[next(iter(named[0]))].append(name)
    return {layer: Group("", own[layer]) for layer in layers}


def holders_of(parts: Sequence[Layer]) -> Mapping[str, set[Layer]]:
    """For the name of each layer, those of the parts that it is, or is in."""
    holders: dict[str, set[Layer]] = {}
    for part in parts:
        for inner in part.walk():
            holders.setdefault(inner.name, set()).add(part)
    return holders
