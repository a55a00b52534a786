"""Python's builtins, `math` and NumPy, which mostly compute a function's constants."""

from __future__ import annotations

import math
import operator
from functools import partial, reduce
from typing import Any

import numpy as np

from tucano.errors import UnsupportedError
from tucano.frontends.keras.architecture import leaves
from tucano.frontends.keras.arguments import numbers
from tucano.frontends.keras.calls import Call
from tucano.frontends.keras.lambdas import values
from tucano.frontends.keras.lambdas.libraries import keras_3
from tucano.frontends.keras.lambdas.values import (
    DTYPES,
    of_constants,
    require_few,
)
from tucano.frontends.keras.registry import words
from tucano.ir import DType, Value

# How many arguments after the first each takes by position. None makes its operands larger, but
# by broadcasting them.
_BROADCASTING = dict.fromkeys(words("add subtract multiply divide power maximum minimum"), 1) | {
    "clip": 2
}
_NUMPY = {
    **dict.fromkeys(words("abs absolute ceil floor round sign sqrt square"), 0),
    **dict.fromkeys(words("exp log log10 log1p log2 sin cos tan tanh"), 0),
    **dict.fromkeys(words("mean sum prod std var max min"), 1),
    **dict.fromkeys(words("reshape transpose expand_dims squeeze concatenate stack"), 1),
    **_BROADCASTING,
}
_MATH = words("sqrt exp log log2 log10 sin cos tan tanh floor ceil pow radians degrees")
_CONSTANTS = {"pi": math.pi, "e": math.e, "inf": math.inf, "nan": math.nan}


def _numpy(function: str, c: Call, first: Any, /, *given: Any, **named: Any) -> Any:
    """On floats of the model, it is the function of `keras.ops`, which follows NumPy."""
    if len(given) > _NUMPY[function] or not named.keys() <= {"axis", "axes", "keepdims"}:
        raise UnsupportedError(f"it calls np.{function} with arguments that tucano cannot read")
    if tensors := [x for x in leaves([first, *given]) if isinstance(x, Value)]:
        if function != "abs" and not all(x.dtype.is_float for x in tensors):
            raise UnsupportedError(f"it gives np.{function} a tensor of integers")
        return keras_3.call(c, function, first, *given, **named)
    if function in _BROADCASTING:
        shapes = (numbers("operand", x).shape for x in (first, *given) if x is not None)
        require_few(math.prod(of_constants(np.broadcast_shapes, *shapes)))
    if function in ("concatenate", "stack") and isinstance(first, list):
        operand: Any = [numbers("operand", x) for x in first]
    else:
        operand = numbers("operand", first)

    def tupled(x: Any) -> Any:
        return tuple(x) if isinstance(x, list) else x

    keywords = {name: tupled(x) for name, x in named.items()}
    return of_constants(getattr(np, function), operand, *map(tupled, given), **keywords)


def _filled(element: float, c: Call, shape: int | list[int], dtype: Any = None) -> Any:
    require_few(math.prod(shape) if isinstance(shape, list) else shape)
    return values.array(of_constants(np.full, shape, element), dtype)


def _arange(c: Call, *bounds: Any, dtype: Any = None) -> Any:
    if not 0 < len(bounds) < 4 or not all(isinstance(x, int | float) for x in bounds):
        raise UnsupportedError("the bounds of its range are not numbers")
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    require_few(of_constants(operator.truediv, stop - start, step))
    return values.array(of_constants(np.arange, start, stop, step), dtype)


def _linspace(c: Call, start: float, stop: float, num: int = 50) -> Any:
    require_few(num)
    return of_constants(np.linspace, start, stop, num)


def _on_numbers(function: Any, c: Call, /, *given: Any) -> Any:
    if not all(isinstance(x, int | float) for x in leaves(list(given))):
        raise UnsupportedError(f"it gives {function.__name__} something other than numbers")
    return of_constants(function, *given)


def _number(kind: type[int | float], c: Call, x: Any, /) -> Any:
    """`int` or `float`, also of an open size."""
    if isinstance(x, Value) and not x.rank:
        return c.b.cast(x, DType.INT32 if kind is int else DType.FLOAT32)
    return of_constants(kind, x) if isinstance(x, str) else _on_numbers(kind, c, x)


def _sum(c: Call, terms: Any, /) -> Any:
    if not isinstance(terms, list):
        raise UnsupportedError("it calls sum on what is no list")
    return reduce(partial(values.operate, c, "+"), terms) if terms else 0


def _round(x: float, digits: int | None = None) -> float:
    return round(x) if digits is None else round(float(x), digits)


NAMES: dict[str, Any] = {
    **{f"numpy.{name}": partial(_numpy, name) for name in _NUMPY},
    **{f"numpy.{name}": x for name, x in (_CONSTANTS | DTYPES).items()},
    "numpy.newaxis": None,
    "numpy.array": lambda c, object, dtype=None: values.array(object, dtype),
    "numpy.asarray": lambda c, a, dtype=None: values.array(a, dtype),
    "numpy.zeros": partial(_filled, 0.0),
    "numpy.ones": partial(_filled, 1.0),
    "numpy.arange": _arange,
    "numpy.linspace": _linspace,
    **{f"math.{name}": partial(_on_numbers, getattr(math, name)) for name in _MATH},
    **{f"math.{name}": x for name, x in _CONSTANTS.items()},
    "builtins.abs": lambda c, operand, /: _numpy("abs", c, operand),
    "builtins.int": partial(_number, int),
    "builtins.float": partial(_number, float),
    "builtins.min": partial(_on_numbers, min),
    "builtins.max": partial(_on_numbers, max),
    "builtins.round": partial(_on_numbers, _round),
    "builtins.sum": _sum,
    "builtins.len": lambda c, items, /: len(values.items(c, items)),
    "builtins.list": lambda c, items, /: values.items(c, items),
    "builtins.tuple": lambda c, items, /: tuple(values.items(c, items)),
    "builtins.range": lambda c, *bounds: tuple(_arange(c, *bounds).tolist()),
    "builtins.print": lambda c, *texts: None,
}
