"""The types of a cut's inputs."""

from __future__ import annotations

from typing import Any

from tucano.errors import UsageError, context
from tucano.ir import DType, TensorType
from tucano.ir.dims import open_dims
from tucano.tf.graph import Node
from tucano.tf.lower.basics import PLACEHOLDERS
from tucano.tf.read import Program
from tucano.tf.tensors import LARGEST_DIMENSION, LARGEST_RANK

# Before this version of the format, a placeholder could not tell a scalar from any shape.
_FIRST_WITH_SCALARS = 22


def declared_type(program: Program, node: Node, index: int) -> TensorType:
    """What a node says of one of its outputs, without a look at its inputs."""
    op_def = program.library.op_def(node.op)
    if op_def is None:
        return TensorType(DType.UNKNOWN, None)
    with context(node=node.name):
        dtypes = op_def.dtypes(op_def.outputs, node.attributes)
        if index >= len(dtypes):
            cause = f"there is no output {index}: {node.op} has {len(dtypes)}"
            raise UsageError(cause, "Name a tensor as NODE or NODE:INDEX.")
        shape = None
        if node.op in PLACEHOLDERS or node.op == "PlaceholderWithDefault":
            shape = op_def.attribute("shape", node.attributes)
            if node.op == "Placeholder" and not shape and program.producer < _FIRST_WITH_SCALARS:
                shape = None
    return TensorType(dtypes[index], shape and open_dims(shape))


def given_type(name: str, declared: TensorType, shape: Any) -> tuple[TensorType, bool]:
    """The type for a shape that the user gave, and whether the declared one allows it."""
    if len(shape) > LARGEST_RANK or any((size or 0) > LARGEST_DIMENSION for size in shape):
        raise UsageError(f"the shape given for {name!r} is too large")
    type = declared.with_shape(open_dims(shape))
    if declared.shape is None:
        return type, True
    if declared.shape and len(declared.shape) != len(shape):
        cause = f"the input {name!r} is {declared}, so it cannot have the shape {list(shape)}"
        raise UsageError(cause, f"Give {len(declared.shape)} sizes.")
    pairs = zip(declared.shape, shape, strict=False)
    agrees = all(old == new for old, new in pairs if isinstance(old, int))
    return type, agrees and len(declared.shape) == len(shape)
