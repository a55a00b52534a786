"""Ops that only their name tells anything about: TensorFlow's own pass, and custom ones may."""

from __future__ import annotations

from typing import Any

from tucano import ops
from tucano.errors import UnsupportedError, listing
from tucano.formats.tensorflow.op_defs import find_op_def
from tucano.formats.tflite.custom_options import read_flexbuffer_map
from tucano.formats.tflite.flex import decode_flex
from tucano.ir import Model, Op, Value
from tucano.ops import Builder
from tucano.ops.foreign import FLEX_PREFIX
from tucano.rewrite import rule


def _tensorflow_name(op: ops.CustomOp | ops.TfOp) -> str:
    return op.op if isinstance(op, ops.TfOp) else op.code.removeprefix(FLEX_PREFIX)


def _is_custom(op: Op) -> bool:
    if isinstance(op, ops.CustomOp) and not op.code.startswith(FLEX_PREFIX):
        return True
    return isinstance(op, ops.CustomOp | ops.TfOp) and not find_op_def(_tensorflow_name(op))


def _is_kept(op: Op) -> bool:
    """Whether `--keep` asked for it, which is permission enough."""
    return isinstance(op, ops.TfOp) and op.encoding == "custom"


def refuse_unconverted(model: Model) -> None:
    """List, in one error, the nodes of another framework that its front end has refused."""
    unknown = [op for op in model.ops() if isinstance(op, ops.TfOp)]
    if not all(op.may_stay for op in unknown):
        from tucano.passes.legalize.refusal import Unsupported, merged, refusal

        entries = [
            Unsupported(op.op, 1, op.label, op.reason, op.follows, is_definable=op.is_definable)
            for op in unknown
            if op.reason
        ]
        raise refusal(merged(entries), "TensorFlow")


def refuse_custom_ops(model: Model) -> None:
    if custom := [op for op in model.ops() if _is_custom(op) and not _is_kept(op)]:
        cause = f"TensorFlow has no op for {listing(dict.fromkeys(op.name for op in custom))}"
        remedy = "Pass --allow-custom-ops to keep nodes of these names, and register them yourself."
        raise UnsupportedError(cause, remedy, node=custom[0].label)


@rule
def custom_op(b: Builder, op: ops.CustomOp) -> list[Value]:
    types = [value.type for value in op.outputs]
    name = _tensorflow_name(op)
    attributes = decode_flex(op) if op.code.startswith(FLEX_PREFIX) else _attributes(op)
    stateful = (op_def := find_op_def(name)) is None or op_def.stateful
    kept = ops.TfOp([*op.operands], tuple(types), name, attributes, stateful=stateful)
    return b.add_all(kept, types)


def _attributes(op: ops.CustomOp) -> dict[str, Any]:
    """Options are the op's own business, but most are a flexbuffer map of numbers and strings."""
    options = read_flexbuffer_map(op.custom_options)
    if options is not None and all(map(_is_attribute, options.values())):
        return options
    return {"custom_options": op.custom_options}


def _is_attribute(value: object) -> bool:
    elements = value if isinstance(value, list) else [value]
    kinds = set(map(type, elements))
    return len(kinds) <= 1 and kinds <= {bool, int, float, str, bytes}


RULES = [custom_op]
