"""The `Lambda` layer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tucano.errors import TucanoError, UnsupportedError
from tucano.frontends.keras.architecture import leaves, mapped
from tucano.frontends.keras.calls import Call, Masked
from tucano.frontends.keras.custom import WAYS_ON
from tucano.frontends.keras.lambdas.generations import SAY_WHICH
from tucano.frontends.keras.lambdas.interpreter import apply, restored
from tucano.frontends.keras.lambdas.stored import Written, stored_function
from tucano.frontends.keras.registry import layer
from tucano.ir import Value


def _obstacle(config: Mapping[str, Any]) -> str:
    try:
        for key in ("function", "mask") if config.get("mask") is not None else ("function",):
            stored_function(config, key)
    except UnsupportedError as error:
        return error.cause
    return ""


def _outputs(result: Any) -> list[Any]:
    """In Keras's order."""
    if isinstance(result, list | tuple):
        return [output for item in result for output in _outputs(item)]
    return list(leaves(result))


def _masks(inputs: Any) -> Any:
    masks = mapped(lambda x: x.mask if isinstance(x, Masked) else None, inputs)
    return masks if any(leaves(masks)) else None


def _results(c: Call, inputs: Any, mask: Any, arguments: dict[str, Any]) -> list[Masked]:
    config, mask = c.layer.config, _masks(inputs) if mask is None else mask
    function, named = stored_function(config, "function"), restored(arguments)
    if isinstance(function, Written):
        code = function.program.code
        if "mask" in code.parameters[1 : code.positional]:
            named["mask"] = mask
        if "training" in code.parameters[1 : code.positional] and not c.tracer.standalone:
            named["training"] = c.training
    outputs = _outputs(apply(c, function, [inputs], named))
    if not outputs or not all(isinstance(y, Masked | Value) for y in outputs):
        raise UnsupportedError("it returns something other than tensors")
    made = [y if isinstance(y, Masked) else Masked(y) for y in outputs]
    if config.get("mask") is None:
        # An input that is handed on keeps its mask, but not where Keras kept masks by the node.
        return [Masked(y.value) for y in made] if c.tracer.standalone else made
    masks = _outputs(apply(c, stored_function(config, "mask"), [inputs, mask], {}))
    masks = [m.value if isinstance(m, Masked) else m for m in masks]
    if not all(isinstance(m, Value | None) for m in masks) or len(masks) != len(made):
        raise UnsupportedError("its masks do not fit its results")
    return [y if y.mask else Masked(y.value, m) for y, m in zip(made, masks, strict=True)]


@layer("Lambda", ignores=None, obstacle=_obstacle)
def lambda_layer(
    c: Call, inputs: Any, mask: Any = None, *, arguments: dict[str, Any] | None = None
) -> list[Masked]:
    try:
        return _results(c, c.given["inputs"], mask, arguments or {})
    except TucanoError as error:
        remedy = SAY_WHICH if error.remedy == SAY_WHICH else WAYS_ON
        raise UnsupportedError(f"this Lambda cannot be read: {error.cause}", remedy) from error
