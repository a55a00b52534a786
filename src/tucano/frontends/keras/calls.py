"""What the function that builds a layer is given."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from tucano.errors import UnsupportedError, listing
from tucano.frontends.keras.annotations import EXPORT_INSTEAD, conformed, misfit
from tucano.frontends.keras.architecture import Layer, leaves
from tucano.frontends.keras.containers import Saved
from tucano.frontends.keras.registry import Recipe
from tucano.frontends.options import ImportOptions
from tucano.ir import DType, Graph, Symbol, Value
from tucano.ops import Builder

HALF_FLOATS = (DType.FLOAT16, DType.BFLOAT16)


class Masked:
    """A tensor between layers. Its mask, if it has one, is false at the steps to be skipped.

    Keras keeps a mask on the tensor object, so what returns its very input returns this object.
    """

    __slots__ = ("dtype", "mask", "value")

    def __init__(self, value: Value, mask: Value | None = None, dtype: DType | None = None) -> None:
        self.value = value
        self.mask = mask
        # As Keras has it: a value of half precision is held in float32.
        is_half = dtype in HALF_FLOATS and value.dtype is DType.FLOAT32
        self.dtype = dtype if dtype and is_half else value.dtype


def agree(value: Value, shape: Sequence[int | None]) -> bool:
    """Whether it can have the shape that Keras recorded."""
    pairs = zip(value.shape, shape, strict=False)
    return value.rank == len(shape) and all(
        ours == saved or saved is None or isinstance(ours, Symbol) for ours, saved in pairs
    )


def dtype_named(name: Any) -> DType:
    if (dtype := DType.__members__.get(str(name).upper())) is None:
        raise UnsupportedError(f"there is no tensor type {name!r:.60}")
    return dtype


def policy_of(layer: Layer) -> str:
    policy = layer.config.get("dtype") or "float32"
    if isinstance(policy, dict):
        config = conformed("dtype", policy.get("config"), dict)
        is_quantized = "mode" in config or "policy_map" in config
        if is_quantized:
            return f"{config.get('mode')}_from_float"
        policy = conformed("dtype", config.get("name"), str)
    return str(policy)


def compute_dtype(layer: Layer) -> DType:
    return DType.__members__.get(policy_of(layer).removeprefix("mixed_").upper(), DType.FLOAT32)


class Tracer(ABC):
    """What the layers of one model share while it is built, and their way to call other layers."""

    def __init__(self, b: Builder, options: ImportOptions, saved: Saved, root: Layer) -> None:
        self.b = b
        self._saved = saved
        # The layer that is being called, after those that it is inside.
        self.path = [root]
        self.options = options
        self.version = saved.version
        self.backend = saved.backend
        self.standalone = saved.standalone
        # Whether a model's `training` takes the place of what its layers were called with.
        self.overrides_training = (3, 0) <= self.version < (3, 16)
        self.reverses_stacks = saved.reverses_stacks
        # Whether the inputs have the shapes that they were saved with, or narrower ones.
        self.has_saved_inputs = True
        self.mixed_precision = False
        # Whether a layer has an output_padding that the file lacks, and that Keras would lose.
        self.recovered_padding = False
        # Gives the states of stateful layers their first values, and fills the tables.
        self.initializer = Graph("initialize")
        self.states: dict[tuple[Layer, int], str] = {}
        self.tables: list[Layer] = []
        # What the innermost call that says so has for `training`.
        self.training: bool | None = None
        # For each batch norm, whether its first call took the batch's own statistics.
        self.batch_norms: dict[Layer, bool] = {}

    @property
    def may_be_on_v1(self) -> bool:
        """Whether the Keras that wrote the file could run on TensorFlow 1."""
        return self.standalone or self.version < (2, 3)

    @cached_property
    def may_behave_as_v1(self) -> bool:
        """Also after `disable_v2_behavior`, which brings back initializers that save a dtype."""
        options = (option for layer in self.path[0].walk() for option in layer.config.items())
        saved = (x for key, x in options if key.endswith("_initializer") and isinstance(x, dict))
        configs = (x["config"] for x in saved if isinstance(x.get("config"), dict))
        return self.may_be_on_v1 or any("dtype" in config for config in configs)

    def cast(self, x: Masked, dtype: DType, keeps_mask: bool) -> Masked:
        """A cast that changes nothing always keeps the mask."""
        value = self.b.cast(x.value, self.computed_as(dtype.name))
        if dtype is x.dtype and value is x.value:
            return x
        return Masked(value, x.mask if keeps_mask or dtype is x.dtype else None, dtype)

    def computed_as(self, name: Any) -> DType:
        """The type of this name, but float32 for the half of a mixed precision."""
        dtype = dtype_named(name)
        return DType.FLOAT32 if self.mixed_precision and dtype in HALF_FLOATS else dtype

    def check(self, layer: Layer, recipe: Recipe) -> None:
        if unknown := recipe.unknown_options(layer.config):
            cause = f"this {layer.kind} has options that tucano does not know: {listing(unknown)}"
            raise UnsupportedError(cause, EXPORT_INSTEAD)
        # These record an augmentation's default of training=True, and predict without it.
        augments = recipe.augments and not self.overrides_training
        if recipe.trains_differently or augments:
            self.refuse_training(layer)

    def refuse_training(self, layer: Layer, detail: str = "") -> None:
        """For a layer that is converted only as it is at inference."""
        if self.training:
            cause = f"this {layer.kind} is called with training=True{detail}"
            raise UnsupportedError(cause, "Build the model without that, and load the weights.")

    @abstractmethod
    def call(self, layer: Layer, positional: list[Any], named: dict[str, Any]) -> list[Masked]:
        """A layer's outputs, flattened."""

    @abstractmethod
    def run_chain(self, layers: Sequence[Layer], inputs: list[Masked]) -> list[Masked]:
        """The outputs of the last of these layers, each of which feeds the next."""

    @abstractmethod
    def on(self, b: Builder) -> Tracer:
        """One for trials, which leave no trace in this one."""


class Call:
    """One call of a layer: its weights, the masks of its arguments, and the release of Keras."""

    def __init__(self, tracer: Tracer, layer: Layer, given: Mapping[str, Any]) -> None:
        self.tracer = tracer
        self.b = tracer.b
        self.version = tracer.version
        self.layer = layer
        # The arguments with their masks, by the names of the function's parameters.
        self.given = given
        # The dtype of its floats in Keras, for a layer to set if its policy does not tell that.
        self.gives: DType | None = None

    @property
    def keras_3(self) -> bool:
        return self.version >= (3, 0)

    @property
    def training(self) -> bool:
        """Whether it is called with `training=True`. Only a layer that then differs may ask."""
        if self.tracer.training and self.tracer.overrides_training:
            message = (
                "it keeps training=True, as a call of the model does, but not this Keras's predict"
            )
            self.b.note("warning", message)
        return bool(self.tracer.training)

    @property
    def dtype(self) -> DType:
        """The floats that the layer computes in."""
        dtype = compute_dtype(self.layer)
        # In Keras 2, a dtype that is no float describes the input.
        if self.keras_3 and not dtype.is_float:
            cause = f"this {self.layer.kind} computes with fractions, but its dtype is {dtype}"
            raise UnsupportedError(cause, EXPORT_INSTEAD)
        return DType.FLOAT64 if dtype is DType.FLOAT64 else DType.FLOAT32

    def in_own_dtype(self, x: Value) -> Value:
        """For the layers that cast to their dtype even if it is an integer."""
        dtype = compute_dtype(self.layer)
        return self.real(x) if dtype.is_float else self.b.cast(x, dtype)

    def real(self, x: Value) -> Value:
        return self.b.cast(x, self.dtype)

    def truncated(self, y: Value, dtype: DType) -> Value:
        """For the layers of Keras 3 that give their result the dtype of an integer input."""
        if dtype.kind != "i":
            cause = f"Keras casts the result of this {self.layer.kind} back to its input's {dtype}"
            raise UnsupportedError(cause, "Cast its input to float32.")
        return self.b.cast(y, dtype)

    def weight(self, name: str) -> Value:
        return self.real(self.layer.weights[name])

    def option(self, name: str, annotation: Any) -> Any:
        """One that the layer's function does not take by keyword. It must be there."""
        if name not in self.layer.config:
            raise misfit(f"its configuration has no {name!r}")
        return conformed(name, self.layer.config[name], annotation)

    def optional(self, name: str) -> Value | None:
        return self.weight(name) if name in self.layer.weights else None

    def biased(self, x: Value, name: str = "bias") -> Value:
        return x if (bias := self.optional(name)) is None else x + bias

    def tensors(self, parameter: str) -> list[Masked]:
        return [x for x in leaves(self.given.get(parameter)) if isinstance(x, Masked)]

    def masks(self, parameter: str) -> list[Value | None]:
        """Of each tensor in an argument."""
        return [x.mask and self.b.cast(x.mask, DType.BOOL) for x in self.tensors(parameter)]

    def mask_as_given(self, parameter: str, explicit: Any = None) -> Value | None:
        """The mask that was passed for an argument, else the one that came with it."""
        passed: Value | None = conformed("mask", next(leaves(explicit), None), Value | None)
        return passed or next((x.mask for x in self.tensors(parameter)), None)

    def mask(self, parameter: str, explicit: Any = None) -> Value | None:
        """The same, as truths."""
        mask = self.mask_as_given(parameter, explicit)
        return mask and self.b.cast(mask, DType.BOOL)

    def onward_mask(self, parameter: str, explicit: Any = None) -> Value | None:
        """The one for the layer's output. Keras 3.0 to 3.11 overlook one passed by hand."""
        is_overlooked = (3, 0) <= self.version < (3, 12)
        return self.mask_as_given(parameter, None if is_overlooked else explicit)

    def of_function(self, results: Any, dtype: DType | None, hands_on: bool) -> list[Masked]:
        """The results of a function, whose floats have `dtype`, or else that of its operands.

        One that `hands_on` returns its very input, with the mask, where it has nothing to do.
        """
        arguments = [list(x) if isinstance(x, tuple) else x for x in self.given.values()]
        given = [x for x in leaves(arguments) if isinstance(x, Masked)]
        floats = {x.dtype for x in given if x.dtype.is_float}
        dtype = dtype or (floats.pop() if len(floats) == 1 else None)
        made = [Masked(y, dtype=dtype) for y in leaves(results)]
        if hands_on and made[0].value is given[0].value and made[0].dtype is given[0].dtype:
            return given[:1]
        return made

    def part(self, attribute: str) -> Layer:
        if attribute not in self.layer.parts:
            raise misfit(f"its configuration has no {attribute!r}")
        return self.layer.parts[attribute][0]

    def run(self, layer: Layer, *positional: Any, **named: Any) -> Sequence[Masked]:
        """Call a layer that this one wraps."""
        return self.tracer.call(layer, list(positional), named)
