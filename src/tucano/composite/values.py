"""What users write for attributes and constants, as the values that a node holds, and back."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tucano.composite.dtypes import DataType, Shape, as_dtype
from tucano.formats.tensorflow.op_defs import REQUIRED, Attribute
from tucano.ir import Array, ArrayTensor, DType, Tensor

# The kinds of literal that a tensor of each kind takes.
_TAKES = {"b": "b", "i": "iu", "u": "iu", "q": "iu", "f": "iuf", "c": "iufc", "S": "S"}


def attribute_value(kind: str, given: Any) -> Any:
    """What cannot be made into a value of that kind stays as it is, for the caller to refuse."""
    with suppress(TypeError, ValueError):
        if not kind.startswith("list("):
            return _single(kind, given)
        if not isinstance(given, str | bytes | dict):
            return [attribute_value(kind[5:-1], item) for item in given]
    return given


def _single(kind: str, given: Any) -> Any:
    if isinstance(given, np.generic) and kind != "tensor":
        given = given.item()
    match kind:
        case "int":
            return operator.index(given)
        case "float" if isinstance(given, int | float):
            with np.errstate(over="ignore"):
                return float(np.float32(given))
        case "bool" if isinstance(given, int) and given in (0, 1):
            return bool(given)
        case "string" if isinstance(given, bytes):
            return given.decode(errors="surrogateescape")
        case "type":
            return as_dtype(given) or given
        case "shape" if given is not None:
            if getattr(given, "rank", 0) is None:
                return None
            return tuple(-1 if size is None else operator.index(size) for size in given)
        case "tensor" if not isinstance(given, Tensor):
            return literal_tensor(given, natural_dtype(given))
    return given


def for_body(value: Any, dtype: Callable[[DType], Any] = DataType) -> Any:
    """A float has the fewest digits that give its 32 bits, so that `rate == 0.1` can be true."""
    if isinstance(value, list):
        return [for_body(item, dtype) for item in value]
    if isinstance(value, DType):
        return dtype(value)
    if isinstance(value, Tensor):
        return value.numpy()
    if type(value) is tuple:
        return Shape(None if size == -1 else size for size in value)
    if isinstance(value, float) and abs(value) < 1e38 and float(np.float32(value)) == value:
        return float(str(np.float32(value)))
    return value


def _array(literal: Any) -> tuple[Array, DType]:
    array = np.asarray(literal)
    if array.dtype.kind in "OSU":
        array = np.array(literal, object)
        if not all(isinstance(item, str | bytes) for item in array.flat):
            raise TypeError
    return array, DType.of(array.dtype)


def natural_dtype(literal: Any) -> DType:
    """An array's own dtype. Python's numbers have 32 bits, if that is enough."""
    array, dtype = _array(literal)
    if isinstance(literal, np.ndarray | np.generic):
        return dtype
    if dtype is DType.INT64 and np.array_equal(array, array.astype(np.int32)):
        return DType.INT32
    return DType.FLOAT32 if dtype is DType.FLOAT64 else dtype


def literal_tensor(literal: Any, dtype: DType) -> Tensor:
    """Raises TypeError or ValueError if the literal is no tensor of that dtype."""
    array, own = _array(literal)
    if array.size and own.kind not in _TAKES.get(dtype.kind, ""):
        raise TypeError
    if dtype is DType.STRING:
        strings = [s.encode() if isinstance(s, str) else s for s in array.flat]
        return ArrayTensor(np.array(strings, object).reshape(array.shape), dtype)
    with np.errstate(over="ignore"):
        converted = array.astype(dtype.numpy)
    if dtype.kind in "iuq" and not np.array_equal(converted, array):
        raise ValueError
    return ArrayTensor(converted, dtype)


def choose_dtype(definition: Attribute, literals: Sequence[Any]) -> DType | None:
    """The value of a type attribute that only literals have. None if they are no tensors."""
    arrays = [x for x in literals if isinstance(x, np.ndarray | np.generic)]
    try:
        natural = [natural_dtype(x) for x in (*arrays, *literals)]
    except (TypeError, ValueError):
        return None
    preferred = [] if arrays or definition.default is REQUIRED else [definition.default]
    for dtype in (*preferred, *natural, DType.FLOAT32, *definition.choices):
        if isinstance(dtype, DType) and definition.accepts(dtype) and _all_fit(literals, dtype):
            return dtype
    return next(iter(natural), None)


def _all_fit(literals: Sequence[Any], dtype: DType) -> bool:
    try:
        for literal in literals:
            literal_tensor(literal, dtype)
    except (TypeError, ValueError):
        return False
    return True
