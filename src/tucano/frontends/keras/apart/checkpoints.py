"""The weights that Keras 2 saves in a checkpoint of TensorFlow's, under its layers' attributes."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tucano.errors import InvalidModelError, UnsupportedError
from tucano.formats.tensorflow.checkpoint import Checkpoint
from tucano.formats.tensorflow.object_graph import OBJECT_GRAPH_KEY, stored_objects
from tucano.frontends.keras.apart.stores import Scattered
from tucano.frontends.keras.architecture import Layer
from tucano.frontends.keras.containers import Saved
from tucano.frontends.keras.hdf5 import SAVE_AGAIN
from tucano.frontends.keras.slots import Slot, slot_names

_LAYER = "layer_with_weights-"
_DAMAGED = "its graph of objects is damaged"
_USE_H5 = "Load them in Keras, and save them as an .h5."


class _Objects(Scattered):
    """The path of an array is its key. A variable is reached along the names of attributes."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        if OBJECT_GRAPH_KEY not in checkpoint:
            raise UnsupportedError("this checkpoint was not written by save_weights", _USE_H5)
        self.nodes = stored_objects(checkpoint, _DAMAGED, SAVE_AGAIN)
        keys = {entry.checkpoint_key for node in self.nodes for entry in node.attributes}
        super().__init__([(key, partial(checkpoint.tensor, key.encode())) for key in sorted(keys)])

    def children(self, node: int) -> dict[str, int]:
        if not 0 <= node < len(self.nodes):
            raise InvalidModelError(_DAMAGED, SAVE_AGAIN)
        return {child.local_name.lstrip("_"): child.node_id for child in self.nodes[node].children}

    def follow(self, node: int, path: str) -> int:
        for name in path.split("/"):
            if name not in (children := self.children(node)):
                raise InvalidModelError(f"the checkpoint has no {path!r} for this layer", _USE_H5)
            node = children[name]
        return node


def open_checkpoint(prefix: Path) -> Saved:
    shards = prefix.parent.glob(f"{glob.escape(prefix.name)}.data-*")
    files = [Path(f"{prefix}.index"), *sorted(shards)]
    return Saved(None, "", "", _Objects(Checkpoint(prefix)), "objects", files=files)


def checkpointed(layer: Layer, saved: Saved, node: int = 0) -> Iterator[tuple[Slot, str]]:
    """Each slot, and the key of its array."""
    objects = saved.weights
    assert isinstance(objects, _Objects)
    for name in slot_names(layer) or ():
        for entry in objects.nodes[objects.follow(node, name)].attributes[:1]:
            yield Slot(layer, name), entry.checkpoint_key
    if not layer.is_model:
        for attribute, children in layer.parts.items():
            for index, child in enumerate(children):
                path = f"{attribute}/{index}" if attribute.endswith("s") else attribute
                yield from checkpointed(child, saved, objects.follow(node, path))
        return
    weighted = [x for x in dict.fromkeys(layer.children) if any(map(slot_names, x.walk()))]
    stored = sum(bool(re.fullmatch(rf"{_LAYER}\d+", name)) for name in objects.children(node))
    if stored != len(weighted):
        cause = f"the checkpoint has weights for {stored} layers, and not {len(weighted)}"
        raise InvalidModelError(cause, f"Use those of this model. {_USE_H5}", node=layer.name)
    for index, child in enumerate(weighted):
        yield from checkpointed(child, saved, objects.follow(node, f"{_LAYER}{index}"))
