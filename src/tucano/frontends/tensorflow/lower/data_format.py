"""The attribute `data_format`, which says where the channels are."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from tucano.errors import InvalidModelError, UnsupportedError
from tucano.ir import Value
from tucano.lib.axes import ranked
from tucano.ops import Builder

R = TypeVar("R")


def channels_last(function: Callable[..., R]) -> Callable[..., R]:
    """Let a lowering that knows only NHWC, or its like of another rank, take any `data_format`.

    The input named `x` (else the first), one named `dy` and the first result are transposed. An
    input named `input_sizes` and the attributes `strides`, `ksize`, `dilations` and
    `explicit_paddings` are reordered.
    """
    signature = inspect.signature(function)
    names = list(signature.parameters)[1:]
    data = names.index("x") if "x" in names else 0

    @wraps(function)
    def lowering(b: Builder, *inputs: Any, data_format: str = "NHWC", **attributes: Any) -> Any:
        if data_format.endswith("VECT_C"):
            raise UnsupportedError(f"the data format {data_format} exists only on GPUs")
        if not data_format.startswith(("NC", "CHANNELS_FIRST")):
            return function(b, *inputs, **attributes)
        operands = list(inputs)
        rank = len(attributes.get("strides") or ()) or operands[data].rank
        if rank < 2:
            raise InvalidModelError(f"a tensor of rank {rank} cannot be {data_format}")
        order = [0, *range(2, rank), 1]
        for at in {data, names.index("dy") if "dy" in names else data}:
            operands[at] = b.transpose(operands[at], order)
        if "input_sizes" in names:
            sizes = operands[at := names.index("input_sizes")]
            if sizes.type.shape != (rank - 2,):  # which would be the spatial sizes alone
                operands[at] = b.vector([b.index(sizes, axis) for axis in order])
        for name, width in {
            "strides": 1,
            "ksize": 1,
            "dilations": 1,
            "explicit_paddings": 2,
        }.items():
            if old := attributes.get(name):
                if len(old) != rank * width:
                    raise InvalidModelError(f"{name} has {len(old)} entries, not {rank * width}")
                attributes[name] = [old[axis * width + i] for axis in order for i in range(width)]
        results: Any = function(b, *operands, **attributes)
        first, *others = [results] if isinstance(results, Value) else results
        first = b.transpose(first, [0, rank - 1, *range(1, rank - 1)])
        return first if isinstance(results, Value) else [first, *others]

    keyword = inspect.Parameter("data_format", inspect.Parameter.KEYWORD_ONLY, default="NHWC")
    parameters = [*signature.parameters.values(), keyword]
    lowering.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return lowering


def to_channels_last(b: Builder, x: Value, data_format: str) -> Value:
    """For an op whose result is not laid out as its operands are."""
    return b.move_axis(ranked(b, x, len(data_format)), data_format.index("C"), -1)


def per_channel(b: Builder, vector: Value, x: Value, data_format: str) -> Value:
    """Shaped to broadcast along the channels of `x`."""
    return b.reshape(vector, [-1] + [1] * (x.rank - 2)) if data_format[1] == "C" else vector


def all_but_channels(x: Value, data_format: str) -> list[int]:
    """The batch axis and the spatial axes."""
    channels = 1 if data_format[1] == "C" else x.rank - 1
    return [axis for axis in range(x.rank) if axis != channels]
