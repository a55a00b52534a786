"""Dtypes and shapes as a body sees them. They behave like TensorFlow's, and compare with them."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from tucano.errors import UnsupportedError
from tucano.ir import DType

_NARROW = (DType.INT2, DType.INT4, DType.UINT4)
_IN_SPECS = {DType.FLOAT16: "half", DType.FLOAT32: "float", DType.FLOAT64: "double"}
DTYPES: dict[str, DType] = {str(dtype): dtype for dtype in DType if dtype is not DType.UNKNOWN}
DTYPES |= {name: dtype for dtype, name in _IN_SPECS.items()}

_USUAL = [d for d in DType if d not in _NARROW and not (d.is_float and d.bits == 8)]
FAMILIES = {
    "numbertype": [dtype for dtype in _USUAL if dtype.kind in "iufcq"],
    "realnumbertype": [dtype for dtype in _USUAL if dtype.kind in "iuf"],
    "quantizedtype": [dtype for dtype in _USUAL if dtype.kind == "q"],
}


def spec_name(dtype: DType) -> str:
    """A dtype's name in a spec, which is that of C++."""
    return _IN_SPECS.get(dtype, str(dtype))


def as_dtype(given: Any) -> DType | None:
    """What a dtype of ours, TensorFlow's or NumPy's, or its name, stands for."""
    if isinstance(given, DType):
        return given
    if isinstance(given, str):
        return DTYPES.get(given)
    if isinstance(given, DataType) or hasattr(given, "as_datatype_enum"):
        return DTYPES.get(given.name.removesuffix("_ref"))
    if given is float or given is int:  # as TensorFlow reads them
        return DType.FLOAT32 if given is float else DType.INT64
    if isinstance(given, type | np.dtype):
        with suppress(TypeError, UnsupportedError):
            return DType.of(np.dtype(given))
    return None


class DataType:
    """A dtype as a body sees it, which stands in for `tf.DType`."""

    def __init__(self, dtype: DType) -> None:
        self._dtype = dtype
        self.name = str(dtype)
        self.is_floating = dtype.is_float
        self.is_integer = dtype.is_integer
        self.is_complex = dtype.is_complex
        self.is_bool = dtype is DType.BOOL
        self.is_unsigned = dtype.kind == "u"

    @property
    def dtype(self) -> np.dtype[Any]:
        """Through this, NumPy and TensorFlow take it for one of their own."""
        return self._dtype.numpy

    @property
    def as_numpy_dtype(self) -> type:
        return self.dtype.type

    @property
    def base_dtype(self) -> DataType:
        return self

    @property
    def min(self) -> Any:
        return self._limits().min

    @property
    def max(self) -> Any:
        return self._limits().max

    def _limits(self) -> Any:
        import ml_dtypes

        return (ml_dtypes.finfo if self.is_floating else ml_dtypes.iinfo)(self.dtype)

    def __eq__(self, other: object) -> bool:
        return as_dtype(other) is self._dtype

    def __hash__(self) -> int:
        return hash(self._dtype)

    def __repr__(self) -> str:
        return self.name


class Shape(tuple[int | None, ...]):
    """None is a size that is not known until the model runs."""

    __slots__ = ()

    @property
    def rank(self) -> int:
        return len(self)

    ndims = rank

    def as_list(self) -> list[int | None]:
        return list(self)

    def is_fully_defined(self) -> bool:
        return None not in self

    def __getitem__(self, key: Any) -> Any:
        item = super().__getitem__(key)
        return Shape(item) if isinstance(item, tuple) else item

    def __add__(self, other: Any) -> Shape:
        return Shape([*self, *other])

    def __radd__(self, other: Any) -> Shape:
        return Shape([*other, *self])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | tuple) and list(self) == list(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = tuple.__hash__
