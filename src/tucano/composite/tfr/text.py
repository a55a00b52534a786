"""MLIR's types and attributes as text, and the lines of a function as they are written."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from tucano.errors import UsageError
from tucano.ir import DType, Tensor

TENSOR, TENSORS, ATTR, SHAPE = "!tfr.tensor", "!tfr.tensor_list", "!tfr.attr", "!shape.shape"
BOOL, INDEX, INT, FLOAT = "i1", "index", "i64", "f32"
# Each can stand for those before it.
NUMBERS = (BOOL, INDEX, INT, FLOAT)

_TYPES = {
    DType.BOOL: "i1",
    DType.BFLOAT16: "bf16",
    DType.COMPLEX64: "complex<f32>",
    DType.COMPLEX128: "complex<f64>",
    DType.FLOAT8_E4M3FN: "f8E4M3FN",
    DType.FLOAT8_E5M2: "f8E5M2",
}
_PREFIXES = {"i": "i", "u": "ui", "f": "f"}


class Ssa(NamedTuple):
    """A value of the MLIR function, and what is known of it while it is written."""

    name: str
    type: str
    # Of a tensor, or of the elements of a list or an attribute.
    dtype: DType | None = None
    # Of an attribute: TensorFlow's word for its type, such as `list(int)`.
    kind: str = ""
    # Of an integer: that it cannot be negative.
    natural: bool = False
    # Of a shape: its tensor.
    source: Ssa | None = None


def outside(what: str, remedy: str = "") -> UsageError:
    return UsageError(f"{what} cannot be written in TFR", remedy)


def element_type(dtype: DType) -> str:
    if dtype in _TYPES:
        return _TYPES[dtype]
    prefix = _PREFIXES.get(dtype.kind)
    return f"{prefix}{dtype.bits}" if prefix else f"!tf_type.{dtype}"


def quoted(text: str) -> str:
    data = text.encode(errors="surrogateescape")
    plain = (chr(c) if 32 <= c < 127 and c not in b'"\\' else f"\\{c:02X}" for c in data)
    return f'"{"".join(plain)}"'


def number(value: Any, type: str) -> str:
    """A literal with its type. MLIR's floats need a point, and its infinities are bit patterns."""
    if type == BOOL:
        return "true" if value else "false"
    if type != FLOAT:
        return f"{int(value)} : {type}"
    with np.errstate(over="ignore"):
        single = np.float32(value)
    if not math.isfinite(single):
        return f"0x{int(single.view(np.uint32)):08X} : f32"
    digits, e, exponent = str(single).partition("e")
    return f"{digits}{'' if '.' in digits else '.0'}{e}{exponent} : f32"


def attribute(value: Any) -> str:
    """The value of one of a node's attributes."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(attribute, value))}]"
    if isinstance(value, str):
        return quoted(value)
    if isinstance(value, DType):
        return element_type(value)
    if isinstance(value, int | float):
        return number(value, {bool: BOOL, int: INT}.get(type(value), FLOAT))
    if isinstance(value, Tensor) and value.dtype.kind in "biuf":
        sizes = "".join(f"{size}x" for size in value.shape)
        data = value.numpy().tobytes().hex().upper()
        return f'dense<"0x{data}"> : tensor<{sizes}{element_type(value.dtype)}>'
    raise outside("a shape of unknown rank" if value is None else f"the attribute {value!r:.40}")


def names(values: Sequence[Ssa]) -> str:
    return ", ".join(value.name for value in values)


def types(values: Sequence[Ssa]) -> str:
    return ", ".join(value.type for value in values)


def terminator(op: str, values: Sequence[Ssa]) -> str:
    return f"{op} {names(values)} : {types(values)}" if values else op


class Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._numbers = count()

    def fresh(self, type: str, **known: Any) -> Ssa:
        return Ssa(f"%{next(self._numbers)}", type, **known)

    def emit(self, text: str, type: str, **known: Any) -> Ssa:
        """Write an op of one result."""
        result = self.fresh(type, **known)
        self.write(text, [result])
        return result

    def write(self, text: str, results: Sequence[Ssa] = ()) -> None:
        self.lines.append(f"{names(results)} = {text}" if results else text)

    def nest(self, lines: Sequence[str]) -> None:
        self.lines += [f"  {line}" for line in lines]

    @contextmanager
    def into(self, lines: list[str]) -> Iterator[None]:
        """Write to a region, which the caller nests once it is complete."""
        outer, self.lines = self.lines, lines
        try:
            yield
        finally:
            self.lines = outer
