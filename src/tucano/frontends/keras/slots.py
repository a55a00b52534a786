"""The weights that a layer takes."""

from __future__ import annotations

from typing import NamedTuple

from tucano.frontends.keras.architecture import Layer
from tucano.frontends.keras.optimized_kinds import TFMOT_LAYERS
from tucano.frontends.keras.registry import find_recipe


class Slot(NamedTuple):
    layer: Layer
    name: str

    @property
    def role(self) -> str:
        return self.name.rpartition("/")[2]


def is_tfmot_layer(layer: Layer) -> bool:
    """Whether it is one of tensorflow-model-optimization's, whose variables have no fixed slots."""
    return layer.kind in TFMOT_LAYERS and find_recipe(layer) is not None


def slot_names(layer: Layer) -> list[str] | None:
    """In Keras's order. None if they are not known."""
    if layer.is_model or layer.is_op:
        return []
    recipe = find_recipe(layer)
    return list(recipe.slots(layer.config)) if recipe and recipe.slots else None
