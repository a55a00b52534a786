"""The types of a cut's inputs, and the values of its constants."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from tucano.errors import UsageError, context
from tucano.ir import ArrayTensor, DType, SplatTensor, Tensor, TensorType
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
            raise UsageError(f"there is no output {index}: {node.op} has {len(dtypes)}")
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


def constant_tensor(name: str, given: Any, type: TensorType) -> Tensor:
    """`given` is an array, or text such as `false`, `0.5` or `[1, 2]`."""
    try:
        array = _strings(given) if type.dtype is DType.STRING else _numbers(given, type.dtype)
    except (ValueError, TypeError, OverflowError):
        cause = f"{given!r:.60} is no value for {name!r}, which is {type}"
        raise UsageError(cause, "Write it as true, 3, 0.5 or [1, 2].") from None
    if not array.shape and type.static_shape:
        return SplatTensor(type.dtype, type.static_shape, array)
    if type.shape and not array.shape and len(type.shape) == 1:
        array = array.reshape(1)
    if type.shape is not None and not (
        len(type.shape) == array.ndim
        and all(a == b for a, b in zip(type.shape, array.shape, strict=True) if isinstance(a, int))
    ):
        raise UsageError(f"{name!r} is {type}, but its value has the shape {list(array.shape)}")
    return ArrayTensor(array, type.dtype)


def _strings(given: Any) -> Any:
    array = np.array(given, object)
    strings = [item if isinstance(item, bytes) else str(item).encode() for item in array.flat]
    return np.array(strings, object).reshape(array.shape)


def _numbers(given: Any, dtype: DType) -> Any:
    if isinstance(given, str):
        text = given.lower().replace("nan", "NaN").replace("inf", "Infinity")
        try:
            given = json.loads(f"[{text}]" if "," in text and "[" not in text else text)
        except ValueError:
            given = float(given)
    exact = np.asarray(given)
    if exact.dtype.kind not in "biufc" and exact.dtype != dtype.numpy:
        raise TypeError
    with np.errstate(all="ignore"):
        array = exact.astype(dtype.numpy)
    if not (dtype.is_float or dtype.is_complex or np.array_equal(array, exact)):
        raise ValueError
    return array
