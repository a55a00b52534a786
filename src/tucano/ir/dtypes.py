"""Element types."""

from __future__ import annotations

import enum
import math
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from tucano.errors import UnsupportedError

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]


class DType(enum.Enum):
    """An element type: its NumPy kind and its width in bits.

    In arrays, a string is a `bytes` object, and a type narrower than a byte takes a whole byte.
    """

    BOOL = "bool", "b", 8
    INT2 = "int8", "i", 2
    INT4 = "int8", "i", 4
    INT8 = "int8", "i", 8
    INT16 = "int16", "i", 16
    INT32 = "int32", "i", 32
    INT64 = "int64", "i", 64
    UINT4 = "uint8", "u", 4
    UINT8 = "uint8", "u", 8
    UINT16 = "uint16", "u", 16
    UINT32 = "uint32", "u", 32
    UINT64 = "uint64", "u", 64
    FLOAT8_E4M3FN = "float8_e4m3fn", "f", 8
    FLOAT8_E5M2 = "float8_e5m2", "f", 8
    BFLOAT16 = "bfloat16", "f", 16
    FLOAT16 = "float16", "f", 16
    FLOAT32 = "float32", "f", 32
    FLOAT64 = "float64", "f", 64
    COMPLEX64 = "complex64", "c", 64
    COMPLEX128 = "complex128", "c", 128
    STRING = "object", "S", 64
    RESOURCE = "object", "R", 64
    VARIANT = "object", "V", 64
    # TensorFlow's own quantized types. They carry no scale: their range travels in other tensors.
    QINT8 = "int8", "q", 8
    QUINT8 = "uint8", "q", 8
    QINT16 = "int16", "q", 16
    QUINT16 = "uint16", "q", 16
    QINT32 = "int32", "q", 32
    # The result of an op that has no definition.
    UNKNOWN = "object", "?", 64

    __hash__ = object.__hash__  # Enum's own is a Python function, and dtypes key many tables

    def __init__(self, storage: str, kind: str, bits: int) -> None:
        self._storage = storage
        self.kind = kind
        self.bits = bits
        self.is_float = kind == "f"
        self.is_integer = kind in "iu"
        self.is_complex = kind == "c"

    def __repr__(self) -> str:
        return self.name.lower()

    __str__ = __repr__

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """The type of the arrays that hold it."""
        if self._storage.startswith(("bfloat", "float8")):
            import ml_dtypes  # noqa: F401 (teaches NumPy the name, and is slow to import)

        return np.dtype(self._storage)

    @cached_property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest value of an integer type."""
        if self.numpy.kind == "u":
            return 0, (1 << self.bits) - 1
        return -(1 << self.bits - 1), (1 << self.bits - 1) - 1

    @property
    def fraction_bits(self) -> int:
        """How many bits a float of 16 bits or more stores after the binary point."""
        return _FRACTION_BITS[self]

    @cached_property
    def largest(self) -> float:
        """The largest finite value of a float of 16 bits or more."""
        exponent_bits = self.bits - 1 - self.fraction_bits
        return math.ldexp(2 - 0.5**self.fraction_bits, (1 << exponent_bits - 1) - 1)

    @property
    def exact_integers(self) -> int:
        """Up to this magnitude, a float of 16 bits or more holds every integer."""
        return 1 << self.fraction_bits + 1

    @staticmethod
    def of(dtype: np.dtype[Any]) -> DType:
        """The type that a NumPy dtype stands for."""
        if dtype not in _BY_NUMPY:
            name = "STRING" if dtype.kind in "OSU" else dtype.name.upper()
            if name not in DType.__members__:
                raise UnsupportedError(f"arrays of {dtype} have no tensor type")
            _BY_NUMPY[dtype] = DType[name]
        return _BY_NUMPY[dtype]


_FRACTION_BITS = {DType.BFLOAT16: 7, DType.FLOAT16: 10, DType.FLOAT32: 23, DType.FLOAT64: 52}
_BY_NUMPY: dict[np.dtype[Any], DType] = {}
