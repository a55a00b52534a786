"""What the function that builds a layer is given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tucano.errors import UnsupportedError
from tucano.ir import DType, Value
from tucano.keras.architecture import Layer, leaves

if TYPE_CHECKING:
    from tucano.keras.network import Tracer

HALF_FLOATS = (DType.FLOAT16, DType.BFLOAT16)
EXPORT_INSTEAD = "Export a SavedModel, or pass the loaded model to tucano.convert."


class Masked:
    """A tensor between layers. Its mask, if it has one, is false at the steps to be skipped."""

    __slots__ = ("mask", "value")

    def __init__(self, value: Value, mask: Value | None = None) -> None:
        self.value = value
        self.mask = mask


def dtype_named(name: Any) -> DType:
    if (dtype := DType.__members__.get(str(name).upper())) is None:
        raise UnsupportedError(f"there is no tensor type {name!r:.60}")
    return dtype


def policy_of(layer: Layer) -> str:
    policy = layer.config.get("dtype") or "float32"
    if isinstance(policy, dict):
        config = policy["config"]
        is_quantized = "mode" in config or "policy_map" in config
        return f"{config.get('mode')}_from_float" if is_quantized else str(config["name"])
    return str(policy)


class Call:
    def __init__(self, tracer: Tracer, layer: Layer, given: Mapping[str, Any]) -> None:
        self.tracer = tracer
        self.b = tracer.b
        self.version = tracer.version
        self.layer = layer
        # The arguments with their masks, by the names of the function's parameters.
        self.given = given

    @property
    def keras_3(self) -> bool:
        return self.version >= (3, 0)

    @property
    def dtype(self) -> DType:
        """What the layer computes in."""
        return DType.FLOAT64 if policy_of(self.layer) == "float64" else DType.FLOAT32

    def real(self, x: Value) -> Value:
        return self.b.cast(x, self.dtype)

    def weight(self, name: str) -> Value:
        return self.real(self.layer.weights[name])

    def optional(self, name: str) -> Value | None:
        return self.weight(name) if name in self.layer.weights else None

    def biased(self, x: Value, name: str = "bias") -> Value:
        return x if (bias := self.optional(name)) is None else x + bias

    def activate(self, x: Value, activation: Any) -> Value:
        from tucano.keras.layers.activations import activate

        return activate(self, x, activation)

    def masks(self, parameter: str) -> list[Value | None]:
        """Of each tensor in an argument."""
        return [x.mask for x in leaves(self.given.get(parameter)) if isinstance(x, Masked)]

    def mask(self, parameter: str, explicit: Any = None) -> Value | None:
        """The mask that was passed for an argument, else the one that came with it."""
        passed = next(leaves(explicit), None)
        mask: Value | None = passed or next(iter(self.masks(parameter)), None)
        return mask and self.b.cast(mask, DType.BOOL)

    def part(self, attribute: str) -> Layer:
        return self.layer.parts[attribute][0]

    def run(self, layer: Layer, *positional: Any, **named: Any) -> Sequence[Masked]:
        """Call a layer that this one wraps."""
        return self.tracer.call(layer, list(positional), named)
