"""What the drawings say about an op."""

from __future__ import annotations

import enum

from tucano import ops
from tucano.ir import Graph, Op, Value

_LONGEST_TEXT = 120
_LONGEST_LITERAL = 6

_FAMILIES: dict[str, tuple[type[Op], ...]] = {
    "layer": (ops.Affine, ops.BatchMatMul, ops.Cell),
    "control": (ops.If, ops.While, ops.CallOnce, ops.StableHloComposite),
    "coding": (ops.Recoding, ops.FakeQuant, ops.Cast),
    "function": (ops.Unary, ops.Normalization),
    "arithmetic": (ops.Binary, ops.AddN),
    "pool": (ops.Pool, ops.Reduction, ops.Resize),
    "foreign": (ops.Foreign,),
}
COLOURS = {
    "layer": "#bcd4f6",
    "control": "#f6d6a8",
    "coding": "#e3cdf2",
    "function": "#f7c9c4",
    "arithmetic": "#f3ebb4",
    "pool": "#c3e6c8",
    "foreign": "#ff9d94",
    "data": "#e4e7ec",
    "end": "#ffffff",
}


def family(op: Op) -> str:
    """Its key in `COLOURS`."""
    return next((name for name, kinds in _FAMILIES.items() if isinstance(op, kinds)), "data")


def shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[: _LONGEST_TEXT - 3]}..."


def operand_names(op: Op) -> list[str]:
    """One for each input, with those of a variadic op numbered."""
    if not op.variadic:
        return list(op.operand_names)
    *fixed, rest = op.operand_names
    return [*fixed, *(f"{rest}[{i}]" for i in range(len(op.inputs) - len(fixed)))]


def value_text(value: Value) -> str:
    """Its type, and a small constant's elements."""
    small = value.constant is not None and 0 < value.constant.size <= _LONGEST_LITERAL
    if small and value.array is not None and value.dtype.kind in "biuf":
        elements = ", ".join(
            f"{x:.4g}" if isinstance(x, float) else str(x) for x in value.ints or ()
        )
        return f"{value.type} = {elements}"
    return str(value.type)


def attribute_texts(op: Op) -> dict[str, str]:
    """Those that differ from their defaults."""
    attributes = op.attrs if isinstance(op, ops.TfOp) else op.attributes
    return {
        name: shortened(value.name if isinstance(value, enum.Enum) else str(value))
        for name, value in attributes.items()
        if not isinstance(value, Graph) and (name not in op.fields or value != op.fields[name][1])
    }
