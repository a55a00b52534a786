"""What Python's operators, indexing and attributes do with a function's tensors and constants."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tucano.errors import UnsupportedError
from tucano.frontends.keras.architecture import leaves
from tucano.frontends.keras.arguments import numbers
from tucano.frontends.keras.calls import Call, Masked, compute_dtype, dtype_named
from tucano.frontends.keras.functions.arrays import get_item
from tucano.frontends.keras.functions.tensorflow import call_function
from tucano.frontends.keras.lambdas.generations import require_elementwise_equality
from tucano.frontends.keras.promotion import common_dtype
from tucano.frontends.keras.registry import words
from tucano.ir import DType, Value

MOST_ELEMENTS = 1 << 22
_LARGEST_INTEGER = 1 << 63
# The function of TensorFlow's that each is on a tensor, and what it is on constants.
_OPERATORS: dict[str, tuple[str, Callable[..., Any]]] = {
    "+": ("add", operator.add),
    "-": ("subtract", operator.sub),
    "*": ("multiply", operator.mul),
    "/": ("truediv", operator.truediv),
    "//": ("floordiv", operator.floordiv),
    "%": ("floormod", operator.mod),
    "**": ("pow", operator.pow),
    "@": ("matmul", operator.matmul),
    "&": ("bitwise_and", operator.and_),
    "|": ("bitwise_or", operator.or_),
    "^": ("bitwise_xor", operator.xor),
    "<": ("less", operator.lt),
    "<=": ("less_equal", operator.le),
    ">": ("greater", operator.gt),
    ">=": ("greater_equal", operator.ge),
    "==": ("equal", operator.eq),
    "!=": ("not_equal", operator.ne),
    "negate": ("negative", operator.neg),
    "invert": ("logical_not", operator.invert),
}


class Stored(list[Any]):
    """A list from the file, where a tuple and often an array look the same."""


class Shape(tuple[Any, ...]):
    """The sizes of a tensor. An open one is a scalar that the model computes."""


class TopK(NamedTuple):
    """What `tf.math.top_k` gives."""

    values: Value
    indices: Value


class DTypeName(str):
    """Such as `np.float32`, which can be called too."""


DTYPES = {
    name: DTypeName(name)
    for name in words("bool uint8 int8 int16 int32 int64 float16 float32 float64 complex64")
}


def plain(x: Any) -> Any:
    """As the libraries take it: tensors without their masks, and lists for tuples."""
    if isinstance(x, list | tuple):
        return [plain(item) for item in x]
    if isinstance(x, slice):
        return slice(*plain([x.start, x.stop, x.step]))
    if isinstance(x, DTypeName):
        return str(x)
    if callable(x) or isinstance(x, dict):
        raise UnsupportedError("it computes with a function or a dict")
    return x.value if isinstance(x, Masked) else x


def has_tensors(x: Any) -> bool:
    """Of something that is `plain`."""
    return any(isinstance(leaf, Value) for leaf in leaves(x))


def shape(c: Call, x: Value) -> Shape:
    """Known sizes as ints, as `x.shape` has them."""
    return Shape(c.b.dims(x))


def dtype_of(c: Call, x: Value) -> str:
    """As Keras has it, where float32 stands in for a half precision."""
    stands_in = c.tracer.mixed_precision and x.dtype is DType.FLOAT32
    return str(c.gives or compute_dtype(c.layer) if stands_in else x.dtype)


def of_constants(function: Callable[..., Any], *given: Any, **named: Any) -> Any:
    """Apply a function of ours to numbers, arrays and sequences of them."""
    try:
        with np.errstate(all="ignore"):
            result = function(*given, **named)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise UnsupportedError(f"its constants do not fit what it does ({error})") from error
    if isinstance(result, np.generic) or (isinstance(result, np.ndarray) and not result.ndim):
        result = result.item()
    if isinstance(result, int) and abs(result) >= _LARGEST_INTEGER:
        raise UnsupportedError("it computes an integer of more than 64 bits")
    return result


def require_few(count: float) -> None:
    """Before something of that many elements is made."""
    if count > MOST_ELEMENTS:
        raise UnsupportedError(f"it computes a constant of more than {MOST_ELEMENTS:,} elements")


def operate(c: Call, symbol: str, *operands: Any) -> Any:
    """A symbol may be that of an assignment, such as `+=`."""
    if symbol not in _OPERATORS:
        if isinstance(operands[0], list | np.ndarray) and not isinstance(
            operands[1], Masked | Value
        ):
            raise UnsupportedError("it changes a list or an array in place")
        symbol = symbol.removesuffix("=")
    if symbol not in _OPERATORS:
        raise UnsupportedError(f"it uses the operator {symbol}")
    if any(isinstance(x, Masked | Value) for x in operands):
        return _on_tensors(c, symbol, plain(operands))
    has_sequence = any(isinstance(x, list | tuple) for x in operands)
    if has_sequence and not any(isinstance(x, np.ndarray) for x in operands):
        return _on_sequences(symbol, *operands)
    return _on_numbers(symbol, plain(operands))


def _on_tensors(c: Call, symbol: str, operands: list[Any]) -> Any:
    name = _OPERATORS[symbol][0]
    if symbol in ("==", "!="):
        require_elementwise_equality(c, symbol)
    tensors = [x for x in operands if isinstance(x, Value)]
    # A quotient of open sizes is a Python float there, which takes the type of a tensor beside it.
    if narrow := [x.dtype for x in tensors if x.dtype.is_float and x.rank]:
        operands = [
            c.b.cast(x, narrow[0]) if isinstance(x, Value) and not x.rank else x for x in operands
        ]
    if common_dtype(*operands) is DType.BOOL:
        name = name.replace("bitwise", "logical")
    elif symbol == "invert":
        name, operands = "subtract", [-1, *operands]
    return next(leaves(call_function(c, name, operands, {})))


def _on_sequences(symbol: str, *operands: Any) -> Any:
    """Where the operator does not apply to a list, a stored one was an array."""
    stored = [x for x in operands if isinstance(x, Stored)]
    if symbol == "+" and all(isinstance(x, list | tuple) for x in operands):
        parts = [part for x in stored for part in x]
        if len(stored) < 2 and all(type(part) is int for part in parts):  # as sizes are
            joined = [*operands[0], *operands[1]]
            return joined if isinstance(operands[0], list) else tuple(joined)
    elif symbol == "*" and any(isinstance(x, int) for x in operands):
        if not stored:
            require_few(math.prod(x if isinstance(x, int) else len(x) for x in operands))
            return of_constants(operator.mul, *operands)
    elif stored and symbol not in ("<", "<=", ">", ">=", "==", "!="):
        return _on_numbers(symbol, plain(operands))
    raise UnsupportedError(f"it applies {symbol} to a list, which the file may hold for an array")


def _on_numbers(symbol: str, operands: list[Any]) -> Any:
    arrays = [numbers("operand", x) for x in operands]
    if any(array.ndim for array in arrays):
        if symbol == "@":
            require_few(math.prod(array.size for array in arrays))
        else:
            require_few(math.prod(of_constants(np.broadcast_shapes, *(x.shape for x in arrays))))
        operands = [array if array.ndim else x for x, array in zip(operands, arrays, strict=True)]
    elif symbol == "**":
        of_constants(operator.pow, *map(abs, map(complex, operands)))  # overflows, and is quick
    return of_constants(_OPERATORS[symbol][1], *operands)


def item(c: Call, x: Any, key: Any) -> Any:
    """x[key]"""
    if isinstance(x, Masked | Value):
        if isinstance(key, list):
            raise UnsupportedError("a tensor is indexed by a list")
        return get_item(c.b, plain(x), plain(key))
    if isinstance(x, Stored) and isinstance(key, tuple):
        x = numbers("operand", x)
    parts = key if isinstance(key, tuple) else (key,)
    is_basic = all(k is None or k is ... or isinstance(k, int | str | slice) for k in parts)
    if not (is_basic and isinstance(x, list | tuple | dict | np.ndarray)):
        raise UnsupportedError("it indexes a constant in a way that tucano cannot read")
    found = of_constants(operator.getitem, x, key)
    return type(x)(found) if isinstance(x, Stored | Shape) and isinstance(key, slice) else found


def items(c: Call, x: Any) -> list[Any]:
    """What iterating gives."""
    if isinstance(x, Masked | Value) and plain(x).rank:
        return list(c.b.unstack(plain(x)))
    if isinstance(x, np.ndarray) and x.ndim:
        return [of_constants(operator.getitem, x, i) for i in range(len(x))]
    if not isinstance(x, list | tuple):
        raise UnsupportedError("it unpacks what is no sequence")
    return list(x)


def attribute(c: Call, x: Any, name: str) -> Any:
    """A method is a function that takes the `Call` first, as those of the libraries do."""
    x = x.value if isinstance(x, Masked) else x
    match x, name:
        case Value(), "shape":
            return shape(c, x)
        case Value(), "get_shape":
            return lambda c: shape(c, x)
        case Value(), "dtype":
            return dtype_of(c, x)
        case Value(), "ndim":
            return x.rank
        case Shape(), "as_list":
            return lambda c: list(x)
        case Shape(), "rank" | "ndims":
            return len(x)
        case TopK(), "values" | "indices":
            return x.values if name == "values" else x.indices
        case np.ndarray() | Stored(), "shape":
            return numbers("operand", x).shape
        case np.ndarray() | Stored(), "T":
            return numbers("operand", x).T
        case np.ndarray() | Stored(), "reshape":
            return lambda c, *sizes: of_constants(numbers("operand", x).reshape, *plain(sizes))
        case np.ndarray() | Stored(), "astype":
            return lambda c, dtype: array(x, dtype)
    raise UnsupportedError(f"it uses the attribute {name!r:.60}")


def array(x: Any, dtype: Any = None) -> Any:
    """`np.array`"""
    made = numbers("operand", plain(x))
    return of_constants(made.astype, made.dtype if dtype is None else dtype_named(dtype).numpy)
