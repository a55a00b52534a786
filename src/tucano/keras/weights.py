"""Gives each layer its weights. Neither container keeps them under the layer's own name."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from tucano.errors import InvalidModelError, context
from tucano.ir import constant
from tucano.keras.architecture import Layer
from tucano.keras.containers import Saved
from tucano.keras.hdf5 import SAVE_AGAIN, reading
from tucano.keras.registry import find_recipe

_NEVER_TRAINED = ("moving_", "renorm_", "mean", "variance", "count", "vector_u")
# Names that tell which weight is meant, whichever Keras wrote them.
_TELLING = frozenset(
    ["kernel", "recurrent_kernel", "bias", "gamma", "beta", "moving_mean", "moving_variance"]
)


class Slot(NamedTuple):
    layer: Layer
    name: str

    @property
    def role(self) -> str:
        return self.name.rpartition("/")[2]


def bind_weights(model: Layer, saved: Saved) -> None:
    """A layer whose weights have no known names gets them as "0", "1" and so on."""
    with reading():
        found = _listed(model, saved) if saved.legacy else _Tree(saved).walk(model, "")
        for (layer, name), path in found:
            with context(node=layer.name):
                tensor = saved.weights.tensor(path)
            layer.weights[name] = constant(tensor, name=f"{layer.name}/{name}")


def _slot_names(layer: Layer) -> list[str] | None:
    if layer.is_model or layer.is_op:
        return []
    recipe = find_recipe(layer)
    return list(recipe.slots(layer.config)) if recipe and recipe.slots else None


def _listed(model: Layer, saved: Saved) -> Iterator[tuple[Slot, str]]:
    """An `.h5` has a list for each outermost layer, with the trainable weights first."""
    for layer in model.children:
        group = f"model_weights/{layer.name}"
        names = saved.weights.names(group, "weight_names")
        for inner in dict.fromkeys(layer.walk()):
            if _slot_names(inner) is None:
                own = [n for n in names if inner is layer or f"/{inner.name}/" in f"/{n}"]
                names = [name for name in names if name not in own]
                yield from ((Slot(inner, str(i)), f"{group}/{n}") for i, n in enumerate(own))
        # The state of a random layer's generator.
        names = [name for name in names if _role(name) != "StateVar"]
        trainable, fixed = _split(layer, saved.version >= (3, 0))
        slots = list(dict.fromkeys([*trainable, *fixed]))
        if len(slots) != len(names):
            cause = f"the file has {len(names)} weights for a {layer.kind} that takes {len(slots)}"
            raise InvalidModelError(cause, _if_custom(layer), node=layer.name)
        for slot, name in _by_owner(layer, names) or zip(slots, names, strict=True):
            if slot.role != _role(name) and {slot.role, _role(name)} <= _TELLING:
                cause = f"{name!r} stands where the {slot.role} of {slot.layer.name!r} belongs"
                raise InvalidModelError(cause, "Save the model as .keras.", node=layer.name)
            yield slot, f"{group}/{name}"


def _by_owner(model: Layer, names: list[str]) -> list[tuple[Slot, str]] | None:
    """Old files do not say which nested model was frozen, but the names may tell every owner."""
    inner = [x for m in model.walk() if m.is_model for x in m.children if not x.is_model]
    owners = {x.name: [*(both := _split(x, False))[0], *both[1]] for x in inner}
    if not model.is_model or len(owners) < len(inner):
        return None
    # A layer that is built again in one TensorFlow graph gets a number after its name.
    for suffix in ("$", r"_\d+$"):
        found: dict[str, list[str]] = {owner: [] for owner in owners}
        for name in names:
            scopes = {re.sub(suffix, "", part) for part in name.split("/")[:-1]} & owners.keys()
            if len(scopes) == 1:
                found[scopes.pop()].append(name)
        if all(len(found[owner]) == len(slots) for owner, slots in owners.items()):
            return [pair for x in owners for pair in zip(owners[x], found[x], strict=True)]
    return None


def _if_custom(layer: Layer) -> str:
    return f"{SAVE_AGAIN} If {layer.kind} is a class of your own, export a SavedModel."


def _role(name: str) -> str:
    return re.sub(r"(_\d+)?(:\d+)?$", "", name.rpartition("/")[2])


def _split(layer: Layer, keras_3: bool) -> tuple[list[Slot], list[Slot]]:
    """Its trainable weights and the others, as Keras lists them."""
    own = [Slot(layer, name) for name in _slot_names(layer) or ()]
    trainable = [slot for slot in own if not slot.role.startswith(_NEVER_TRAINED)]
    fixed = [slot for slot in own if slot not in trainable]
    for child in layer.children:
        more = _split(child, keras_3)
        trainable, fixed = trainable + more[0], fixed + more[1]
    if layer.config.get("trainable", True):
        return trainable, fixed
    if keras_3:
        return [], [Slot(x, name) for x in layer.walk() for name in _slot_names(x) or ()]
    return [], trainable + fixed


class _Tree:
    """A `.keras` has a group for each layer, named after its class and the attributes above it."""

    def __init__(self, saved: Saved) -> None:
        self._keras_3 = saved.version >= (3, 0)
        # Keras 2.12 and 2.13 meet a layer that has weights twice, and count it both times.
        self._counts_twice = saved.version < (2, 14) and any(
            path.startswith("_layer_checkpoint") for path in saved.weights.datasets
        )
        self._counts_seen = not (2, 14) <= saved.version < (3, 0)
        self._seen: set[Layer] = set()
        self._first: dict[tuple[str, str], str] = {}
        self._groups: dict[str, dict[int, str]] = {}
        for path in saved.weights.datasets:
            parts = _parts(path)
            if parts[-2:-1] == ["vars"] and parts[-1].isdecimal():
                self._groups.setdefault("/".join(parts[:-2]), {})[int(parts[-1])] = path
        self._vocabularies = {
            "/".join(_parts(path)[1:-1]): text for path, text in saved.vocabularies
        }
        above = (PurePosixPath(group, "vars").parents for group in self._groups)
        self._filled = {str(group) for groups in above for group in groups}

    def walk(self, layer: Layer, group: str) -> Iterator[tuple[Slot, str]]:
        """A shared layer is stored where it is met first."""
        if layer in self._seen:
            return
        self._seen.add(layer)
        # Keras 3 may fail to mark a layer as shared, and yet store it only once.
        first = self._first.setdefault((layer.kind, layer.name), group)
        if group in self._vocabularies:  # one that was adapted, or read from a file
            layer.config["vocabulary"] = self._vocabularies[group].split("\n")
        group = group if group in self._filled else first
        yield from self._own(layer, group)
        for attribute, children in layer.parts.items():
            inner, counts = PurePosixPath(group, attribute), Counter[str]()
            for child in children:
                if not attribute.endswith("s"):
                    yield from self.walk(child, str(inner))
                elif not child.is_op and (self._counts_seen or child not in self._seen):
                    key = _snake_case(child.kind)
                    name = f"{key}_{counts[key]}" if counts[key] else key
                    counts[key] += 1
                    yield from self.walk(child, str(inner / name))
                    if self._counts_twice and attribute == "layers":
                        counts[key] += any(x.weights for x in child.walk())

    def _own(self, layer: Layer, group: str) -> Iterator[tuple[Slot, str]]:
        if layer.kind == "SpectralNormalization" and layer.children:
            return  # a copy of the inner layer's kernel, and a vector for training
        if (names := _slot_names(layer)) is None:
            inside = [g for g in sorted(self._groups) if f"{g}/".startswith(f"{group}/")]
            paths = [path for g in inside for _, path in sorted(self._groups[g].items())]
            yield from ((Slot(layer, str(i)), path) for i, path in enumerate(paths))
            return
        owners: dict[str, list[str]] = {}
        for name in names:
            owners.setdefault(str(PurePosixPath(group, name).parent), []).append(name)
        for owner, owned in owners.items():
            stored = self._groups.get(owner, {})
            if sorted(stored) != list(range(len(owned))):
                cause = f"the file has {len(stored)} weights at {owner!r}, and not {len(owned)}"
                raise InvalidModelError(cause, SAVE_AGAIN, node=layer.name)
            yield from ((Slot(layer, name), stored[i]) for i, name in enumerate(owned))


def _parts(path: str) -> list[str]:
    """Keras 2 used backslashes on Windows, and other attributes from release to release."""
    parts = [part.lstrip("_") for part in re.split(r"[/\\]", path)]
    return ["layers" if part == "layer_checkpoint_dependencies" else part for part in parts]


def _snake_case(kind: str) -> str:
    """A word starts at a capital that follows a small letter, or that one follows."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", kind).lower()
