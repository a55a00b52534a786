"""Words the `--input` flags that would fix a model's open shapes."""

from __future__ import annotations

from collections.abc import Mapping

from tucano.errors import GIVE_SHAPES, shell_word
from tucano.ir import Model, TensorType
from tucano.ops import TfOp

_FLAGS_IN_A_LINE = 6


def open_inputs(model: Model) -> dict[str, TensorType]:
    """The types of those that have an open size or rank, by key."""
    return {
        key: value.type
        for signature in model.signatures
        for key, value in zip(signature.input_keys, signature.graph.inputs, strict=True)
        if value.type.static_shape is None
    }


def input_flags(types: Mapping[str, TensorType]) -> str:
    """One for each input, or following a remedy would only lead to the next input's refusal."""
    values = [f"{key}={_to_fill_in(type)}" for key, type in types.items()]
    flags = [f"--input {shell_word(value)}" for value in values]
    starts = range(0, len(flags), _FLAGS_IN_A_LINE)
    return "\n  ".join(" ".join(flags[start : start + _FLAGS_IN_A_LINE]) for start in starts)


def name_open_inputs(model: Model) -> None:
    """Where a refused node asks for input shapes, say which, or nothing if none is open."""
    for op in model.ops():
        if isinstance(op, TfOp) and GIVE_SHAPES in op.reason:
            flags = input_flags(open_inputs(model))
            op.reason = op.reason.replace(GIVE_SHAPES, flags and f"Give {flags}").rstrip()


def _to_fill_in(type: TensorType) -> str:
    return ",".join(str(n) if isinstance(n, int) else "SIZE" for n in type.shape or ()) or "SHAPE"
