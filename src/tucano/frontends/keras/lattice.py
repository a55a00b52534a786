"""The dtype in which a function of `keras.ops` takes its operands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tucano.frontends.keras.architecture import leaves
from tucano.frontends.keras.arguments import numbers
from tucano.frontends.keras.calls import Masked
from tucano.frontends.keras.registry import words
from tucano.ir import DType

# In these a Python number takes the tensor's dtype. In the others it is an int32 or a float32.
_WEAK = words(
    "Add Subtract Multiply Maximum Minimum Divide TrueDivide DivideNoNan Power FloorDivide Where"
)
_STRONG = words(
    """Mod Equal NotEqual Greater GreaterEqual Less LessEqual BitwiseAnd BitwiseOr BitwiseXor
    Arctan2 Matmul Dot Tensordot Einsum"""
)
OF_A_LIST = words("Concatenate Stack Hstack")
_ON_FLOATS = words(
    """Divide TrueDivide DivideNoNan Arctan2 Reciprocal Sqrt Exp Expm1 Exp2 Log Log1p Log2 Log10 Sin
    Cos Tan Sinh Cosh Tanh Arcsin Arccos Arctan Arcsinh Arccosh Arctanh Floor Ceil Mean Var Std
    Sigmoid Softmax LogSoftmax Softplus Softsign Silu LeakyRelu HardSigmoid HardSilu LogSigmoid Elu
    Selu Celu Gelu Rsqrt Erf Norm Normalize Logsumexp"""
)
_LITERALS = {"b": DType.BOOL, "i": DType.INT32, "f": DType.FLOAT32}
# From here on, a function of reals takes 64-bit integers as float64.
_WIDENS_INT64 = (3, 16)
# From here on, no result has 64 bits unless an operand has.
_STAYS_NARROW = (3, 16)


def promoted_operands(kind: str, count: int) -> range:
    """Which of its positional arguments a function brings to one dtype."""
    if kind in _WEAK or kind in _STRONG:
        return range(1 if kind == "Where" else 0, count)
    return range(min(count, 1) if kind in OF_A_LIST or kind in _ON_FLOATS else 0)


def operand_dtype(kind: str, operands: Sequence[Any], version: tuple[int, int]) -> DType:
    items = operands[0] if kind in OF_A_LIST else operands
    weak = [x for x in items if kind in _WEAK and type(x) in (int, float)]
    strong = [_dtype_of(x) for x in items if not (kind in _WEAK and type(x) in (int, float))]
    dtype = DType.BOOL
    for other in strong:
        dtype = _joined(dtype, other)
    if any(type(x) is float for x in weak) and not (dtype.is_float or dtype.is_complex):
        dtype = DType.FLOAT32
    elif weak and dtype is DType.BOOL:
        dtype = DType.INT32
    if dtype is DType.INT64 and dtype not in strong and version >= _STAYS_NARROW:
        dtype = DType.INT32
    return as_float(dtype, version) if kind in _ON_FLOATS else dtype


def as_converted(x: Any) -> Any:
    """Python floats as a tensor of no stated dtype holds them, which is in float32."""
    is_literal = isinstance(x, float | list | tuple) and numbers("operand", x).dtype.kind == "f"
    return np.asarray(x, np.float32).tolist() if is_literal else x


def as_operand(kind: str, x: Any) -> Any:
    """The argument as the function sees it, before it is promoted."""
    return as_converted(x) if kind in _STRONG and isinstance(x, float) else x


def as_float(dtype: DType, version: tuple[int, int]) -> DType:
    """What a function of reals makes of it."""
    if dtype.is_float or dtype.is_complex:
        return dtype
    return DType.FLOAT64 if dtype.bits == 64 and version >= _WIDENS_INT64 else DType.FLOAT32


def quotient_dtype(dtype: DType) -> DType:
    """That of TensorFlow's `/`."""
    if dtype.is_float or dtype.is_complex:
        return dtype
    return DType.FLOAT64 if dtype.bits > 16 else DType.FLOAT32


def _dtype_of(x: Any) -> DType:
    if isinstance(x, Masked):
        return x.dtype
    if isinstance(x, np.ndarray):
        return DType.of(x.dtype)
    tensors = [item for item in leaves(x) if isinstance(item, Masked)]
    return tensors[0].dtype if tensors else _LITERALS[numbers("operand", x).dtype.kind]


def _joined(first: DType, second: DType) -> DType:
    """As in NumPy, except that an integer never widens a float."""
    inexact = [dtype for dtype in (first, second) if dtype.is_float or dtype.is_complex]
    if first is second or first is DType.BOOL:
        return second
    if len(inexact) == 1:
        return inexact[0]
    wide = [DType.FLOAT32 if x is DType.BFLOAT16 else x for x in (first, second)]
    joined = DType.of(np.result_type(*(dtype.numpy for dtype in wide)))
    return DType.FLOAT32 if joined.is_float and not inexact else joined
