"""Brings tensors and literals to one dtype."""

from __future__ import annotations

from typing import Any

import numpy as np

from tucano.frontends.keras.architecture import leaves
from tucano.frontends.keras.arguments import numbers
from tucano.ir import DType, Value
from tucano.ops import Builder

_KINDS = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}
_DEFAULTS = [DType.BOOL, DType.INT32, DType.FLOAT32, DType.COMPLEX64]


def _level(dtype: DType) -> int:
    return _KINDS.get(dtype.kind, 0)


def common_dtype(*operands: Any) -> DType:
    """That of the tensors, unless a literal is of a higher kind: a float beside integers."""
    items = list(leaves(list(operands)))
    dtypes = [x.dtype for x in items if isinstance(x, Value)]
    literals = [_KINDS[numbers("operand", x).dtype.kind] for x in items if not isinstance(x, Value)]
    level = max([*map(_level, dtypes), *literals], default=1)
    highest = {dtype for dtype in dtypes if _level(dtype) == level}
    if len(highest) > 1:
        return DType.of(np.result_type(*(dtype.numpy for dtype in highest)))
    return highest.pop() if highest else _DEFAULTS[level]


def tensor(b: Builder, x: Any, dtype: DType | None = None) -> Value:
    """Of a tensor, a literal, or a list that has both."""
    dtype = dtype or common_dtype(x)
    if isinstance(x, Value):
        return b.cast(x, dtype)
    if isinstance(x, list) and any(isinstance(item, Value) for item in leaves(x)):
        return b.stack([tensor(b, item, dtype) for item in x])
    array = np.asarray(x, object) if dtype is DType.STRING else numbers("operand", x)
    return b.constant(array.astype(dtype.numpy), dtype)


def promoted(b: Builder, *operands: Any) -> list[Value]:
    dtype = common_dtype(*operands)
    return [tensor(b, x, dtype) for x in operands]


def real(b: Builder, x: Any) -> Value:
    return tensor(b, x, common_dtype(x, 0.0))


def integers(b: Builder, x: Any) -> Value:
    """As int32, for sizes and axes."""
    return tensor(b, x, DType.INT32)
