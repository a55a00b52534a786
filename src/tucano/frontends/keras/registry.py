"""Finds the function that builds a layer.

Such a function takes a `Call`, then the arguments of the layer's call under Keras's own names, then
by keyword the options that it needs from the layer's configuration.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from importlib import import_module
from typing import Any, TypeAlias, TypeVar

from tucano.frontends.keras.annotations import signature_of
from tucano.frontends.keras.architecture import Layer
from tucano.frontends.keras.optimized_kinds import MODE

F = TypeVar("F", bound=Callable[..., Any])
# The names of a layer's weights in Keras's order, given its configuration. One that a layer inside
# it holds has that layer's attribute in front, as in "cell/kernel".
Slots: TypeAlias = Callable[[Mapping[str, Any]], Sequence[str]]


def words(text: str) -> list[str]:
    return text.split()


# Each is imported only when those before it lack a layer.
_FAMILIES = (
    "layers.core",
    "layers.activations",
    "layers.convolution",
    "layers.pooling",
    "layers.normalization",
    "layers.noise",
    "layers.merging",
    "layers.reshaping",
    "layers.preprocessing",
    "layers.recurrent",
    "layers.attention",
    "layers.applications",
    "functions.op_layers",
    "layers.lookup",
    "layers.spectrograms",
    "layers.legacy",
    "layers.keras_1",
    "layers.javascript",
    "optimized.wrappers",
    "lambdas.layer",
    "optimized.quantized",
)
# Options that bear only on training, or on nothing that a layer computes.
_WITHOUT_BEARING = words(
    """name trainable dtype seed batch_input_shape batch_shape input_shape input_dim input_length
    autocast dropout recurrent_dropout rng_type lora_rank lora_alpha"""
)


class Recipe:
    def __init__(
        self,
        build: Callable[..., Any],
        slots: Slots | None = lambda _: (),
        keeps_mask: bool = False,
        ignores: Sequence[str] | None = (),
        trains_differently: bool = False,
        augments: bool = False,
        autocasts: bool = True,
        unaware_of_masks: bool = False,
        obstacle: Callable[[Mapping[str, Any]], str] = lambda _: "",
    ) -> None:
        self.build = build
        # None if the weights, whatever they are, go unused.
        self.slots = slots
        self.keeps_mask = keeps_mask
        # Options that make no difference, or that the weights' shapes tell. None for all.
        self.ignores = ignores
        self.trains_differently = trains_differently
        self.augments = augments
        # Whether Keras casts the floats that it is given to the layer's dtype.
        self.autocasts = autocasts
        # Whether a mask gets through it only by staying on the tensor that it hands on.
        self.unaware_of_masks = unaware_of_masks
        # Why a layer with this configuration counts as a custom one, if it does.
        self.obstacle = obstacle

    @cached_property
    def signature(self) -> inspect.Signature:
        """Of the layer's call."""
        parameters = list(signature_of(self.build).parameters.values())[1:]
        return inspect.Signature([p for p in parameters if p.kind is not p.KEYWORD_ONLY])

    @cached_property
    def options(self) -> dict[str, bool]:
        """The names that it asks for, and whether it can do without each."""
        parameters = signature_of(self.build).parameters.values()
        return {p.name: p.default is not p.empty for p in parameters if p.kind is p.KEYWORD_ONLY}

    def fits(self, config: Mapping[str, Any]) -> bool:
        has_options = all(optional or name in config for name, optional in self.options.items())
        return has_options and not self.obstacle(config)

    def unknown_options(self, config: Mapping[str, Any]) -> list[str]:
        """Those that are switched on."""
        if self.ignores is None:
            return []
        return [
            name
            for name, value in config.items()
            if name not in self.options
            and name not in _WITHOUT_BEARING
            and name not in self.ignores
            and not name.endswith(("_initializer", "_regularizer", "_constraint"))
            and value is not None
            and value is not False
        ]


_recipes: dict[str, Recipe] = {}
# A class of `keras.ops` may have the name of a layer, as Add has.
_op_recipes: dict[str, Recipe] = {}


def layer(*kinds: str, **traits: Any) -> Callable[[F], F]:
    """Register a function for these classes, with the traits of a `Recipe`."""

    def register(build: F) -> F:
        _recipes.update(dict.fromkeys(kinds, Recipe(build, **traits)))
        return build

    return register


def register_ops(kinds: Iterable[str], build: Callable[..., Any]) -> None:
    """Register one function for these classes of `keras.ops`. It reads the configuration itself."""
    _op_recipes.update(dict.fromkeys(kinds, Recipe(build, ignores=None, autocasts=False)))


def in_ranks(*patterns: str, ranks: Sequence[int] = (1, 2, 3)) -> list[str]:
    """ "Conv#D" stands for Conv1D, Conv2D and Conv3D."""
    return [pattern.replace("#", str(rank)) for pattern in patterns for rank in ranks]


def with_bias(*kernels: str) -> Slots:
    """These weights, and after them a bias unless the configuration turns that off."""
    return lambda config: [*kernels, "bias"] if config.get("use_bias", True) else kernels


def _find_op(kind: str) -> Recipe | None:
    if not _op_recipes:
        import_module(f"{__package__}.functions.keras_ops")
    return _op_recipes.get(kind)


def is_known_op(kind: str) -> bool:
    """Whether this class of `keras.ops` can be converted."""
    return _find_op(kind) is not None


def is_known_layer(kind: str) -> bool:
    """Whether a layer of this class can be converted."""
    for family in _FAMILIES:
        if kind in _recipes:
            break
        import_module(f"{__package__}.{family}")
    return kind in _recipes


def obstacle_to(custom: Layer) -> str:
    """Why `find_recipe` found none for a layer whose class has one, if there is more to say."""
    recipe = None if custom.is_foreign or custom.is_op else _recipes.get(custom.kind)
    return recipe.obstacle(custom.config) if recipe else ""


def find_recipe(wanted: Layer) -> Recipe | None:
    """None for a model, an input, and a custom layer even if it has the name of one of Keras's."""
    if wanted.is_foreign or wanted.is_model or wanted.kind == "InputLayer":
        return None
    if wanted.is_op:
        return _find_op(wanted.kind)
    kind = f"quantized {wanted.kind}" if MODE in wanted.config else wanted.kind
    recipe = _recipes[kind] if is_known_layer(kind) else None
    return recipe if recipe and recipe.fits(wanted.config) else None
