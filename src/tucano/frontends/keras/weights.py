"""Gives each layer its weights. Neither container keeps them under the layer's own name."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath

from tucano.errors import InvalidModelError, UnsupportedError, context
from tucano.frontends.keras.architecture import Layer
from tucano.frontends.keras.containers import Saved
from tucano.frontends.keras.hdf5 import SAVE_AGAIN, reading
from tucano.frontends.keras.slots import Slot, is_tfmot_layer, slot_names
from tucano.frontends.keras.weight_groups import OTHER_WEIGHTS
from tucano.frontends.keras.weight_lists import listed
from tucano.ir import DerivedTensor, Tensor, constant

_HAS_LORA_ALPHA = (3, 10)


def bind_weights(model: Layer, saved: Saved, lora_scale: float | None = None) -> None:
    """A layer whose weights have no known names gets them as "0", "1" and so on."""
    with reading():
        tensors: dict[Layer, dict[str, Tensor]] = {}
        for (layer, name), tensor in _tensors(model, saved):
            if saved.files:
                _require_shape(Slot(layer, name), tensor)
            tensors.setdefault(layer, {})[name] = tensor
            layer.weights[name] = constant(tensor, name=f"{layer.name}/{name}")
        for layer, own in tensors.items():
            for name in list(own):
                if f"lora_{name}_a" in own:
                    scale = _lora_scale(layer, saved, lora_scale)
                    merged = _with_lora(scale, *(own[key] for key in (name, *_lora_names(name))))
                    layer.weights[name] = constant(merged, name=f"{layer.name}/{name}")
            # Freezing has changed their order in an `.h5`.
            if saved.legacy and (names := slot_names(layer)):
                layer.weights = {name: layer.weights[name] for name in names}
        for layer in filter(is_tfmot_layer, tensors):
            from tucano.frontends.keras.optimized.wrappers import apply_masks_and_clusters

            apply_masks_and_clusters(layer)


def _tensors(model: Layer, saved: Saved) -> Iterator[tuple[Slot, Tensor]]:
    if saved.layout == "keras 1":
        from tucano.frontends.keras.early.weights import keras_1_weights

        yield from keras_1_weights(model, saved)
        return
    for slot, path in _found(model, saved):
        with context(node=slot.layer.name):
            tensor = saved.weights.tensor(path)
        yield slot, tensor


def _require_shape(slot: Slot, tensor: Tensor) -> None:
    """Layers go by their weights' shapes, so the weights of another model could pass unnoticed."""
    layer, config = slot.layer, slot.layer.config
    stated: dict[int, object] = {}
    if slot.role == "recurrent_kernel":
        stated = {-2: config.get("units") or config.get("filters")}
    elif slot.name == "embeddings":
        stated = {0: config.get("input_dim"), 1: config.get("output_dim")}
    elif slot.name == "kernel" and layer.kind == "Dense":
        stated = {-1: config.get("units")}
    elif slot.name == "kernel" and re.fullmatch(r"Conv\dD(Transpose)?", layer.kind):
        stated = {-2 if "Transpose" in layer.kind else -1: config.get("filters")}
        if isinstance(sizes := config.get("kernel_size"), list):
            stated |= enumerate(sizes)
    for axis, size in stated.items():
        if tensor.dtype.is_float and size and tensor.shape[axis:][:1] != (size,):
            cause = f"its {slot.role} in the file is {list(tensor.shape)}, which does not fit it"
            raise InvalidModelError(cause, OTHER_WEIGHTS, node=layer.name)


def _found(model: Layer, saved: Saved) -> Iterator[tuple[Slot, str]]:
    if saved.layout == "objects":
        from tucano.frontends.keras.apart.checkpoints import checkpointed

        return checkpointed(model, saved)
    if not saved.legacy:
        return _Tree(saved).walk(model, "")
    try:
        return iter(list(listed(model, saved)))
    except InvalidModelError:
        # A Composite may stand for a user's class that has a stock name and other weights.
        if not (replaced := [x for x in model.walk() if x.composite and not x.module]):
            raise
    for layer in replaced:
        layer.origin = "it has other weights"
    return listed(model, saved)


def _lora_names(name: str) -> tuple[str, str]:
    return f"lora_{name}_a", f"lora_{name}_b"


def _lora_scale(layer: Layer, saved: Saved, given: float | None) -> float:
    """A layer within an attention has no configuration of its own to record it."""
    if rank := layer.config.get("lora_rank"):
        alpha = layer.config.get("lora_alpha")
        return 1 if alpha is None else float(alpha / rank)
    if given is None and saved.version >= _HAS_LORA_ALPHA:
        cause = "a part of it has LoRA, whose scale an .h5 does not record"
        remedy = (
            "Give lora_alpha / rank with --lora-scale: that is 1 if enable_lora had only a rank."
            " Or save the model as .keras."
        )
        raise UnsupportedError(cause, remedy, node=layer.name)
    return 1 if given is None else given


def _with_lora(scale: float, base: Tensor, down: Tensor, up: Tensor) -> Tensor:
    """An `.h5` keeps a low-rank update apart from its weight. A `.keras` has their sum."""
    if (*down.shape[:-1], *up.shape[1:]) != base.shape or down.shape[-1:] != up.shape[:1]:
        raise InvalidModelError("an update of LoRA does not fit its weight", SAVE_AGAIN)
    parts = base, down, up
    return DerivedTensor(base.dtype, base.shape, lambda w, a, b: w + scale * (a @ b), parts)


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
        self._file = saved.weights
        # The weights that are stored with a wrapper, and not with their own layer.
        self._moved: set[Slot] = set()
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
        if is_tfmot_layer(layer):
            from tucano.frontends.keras.optimized.variables import by_order

            paths = [path for _, path in sorted(self._groups.get(group, {}).items())]
            pairs = by_order(layer, paths, self._file)
            self._moved.update(slot for slot, _ in pairs)
            yield from pairs
            return
        if (names := slot_names(layer)) is None:
            inside = [g for g in sorted(self._groups) if f"{g}/".startswith(f"{group}/")]
            paths = [path for g in inside for _, path in sorted(self._groups[g].items())]
            yield from ((Slot(layer, str(i)), path) for i, path in enumerate(paths))
            return
        owners: dict[str, list[str]] = {}
        for name in (name for name in names if Slot(layer, name) not in self._moved):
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
