"""Ops that are one op of the IR, with the same operands in the same order and no attributes."""

from __future__ import annotations

from tucano import ops
from tucano.errors import InvalidModelError
from tucano.formats.tensorflow.equivalents import DIRECT
from tucano.frontends.tensorflow.lower.registry import lowers
from tucano.ir import Op, Value
from tucano.ops import Builder

_CLASSES: dict[str, type[Op]] = {**DIRECT, "Add": ops.Add, "RealDiv": ops.Div}


@lowers(*_CLASSES)
def one_to_one(b: Builder, *inputs: Value, op: str) -> Value:
    kind = _CLASSES[op]
    if not kind.variadic and len(inputs) > len(kind.operand_names):
        raise InvalidModelError(f"{op} takes {len(kind.operand_names)} inputs, not {len(inputs)}")
    return b.add(kind.create(inputs, {}))
