"""The values that users bind to inputs, as in `--const is_training=false`."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from tucano.errors import UsageError
from tucano.ir.dtypes import DType
from tucano.ir.tensor import ArrayTensor, SplatTensor, Tensor
from tucano.ir.types import TensorType


def constant_tensor(name: str, given: Any, type: TensorType) -> Tensor:
    """`given` is an array, or text such as `false`, `0.5` or `[1, 2]`."""
    if type.dtype.kind in "?RV":
        raise UsageError(f"{name!r} is of type {type.dtype}, so it cannot be a constant")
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
