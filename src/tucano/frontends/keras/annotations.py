"""Holds what a file gives to the annotations of the function that takes it.

Any value in a configuration may be of any type. Once they are checked, an error of Python's in a
layer's function is a bug in tucano.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np

from tucano.errors import InvalidModelError
from tucano.ir import Value

EXPORT_INSTEAD = "Export a SavedModel, or pass the loaded model to tucano.convert."
_NO_FIT = object()


def misfit(cause: str) -> InvalidModelError:
    """The error for inputs, weights or options that a layer cannot take."""
    return InvalidModelError(cause, EXPORT_INSTEAD)


def conformed(name: str, given: Any, annotation: Any) -> Any:
    """`given`, which must be of this type. A constant stands for its values, and 2.0 for 2."""
    if (value := _fitted(given, annotation)) is _NO_FIT:
        shown = f"a tensor of {given.type}" if isinstance(given, Value) else f"{given!r:.60}"
        raise misfit(f"its {name!r} cannot be {shown}")
    return value


def call_checked(function: Callable[..., Any], first: Any, /, *given: Any, **named: Any) -> Any:
    """Call a function with an argument of ours, and then with those from the file.

    A lambda has no annotations: its `x` must be a tensor.
    """
    signature = signature_of(function)
    bound = bind(signature, [first, *given], named)
    for name, value in list(bound.arguments.items())[1:]:
        parameter = signature.parameters[name]
        if parameter.annotation is not parameter.empty:
            bound.arguments[name] = conformed(name, value, parameter.annotation)
        elif name == "x":
            conformed(name, value, Value)
    return function(*bound.args, **bound.kwargs)


def bind(
    signature: inspect.Signature, given: Sequence[Any], named: dict[str, Any]
) -> inspect.BoundArguments:
    """The arguments by their parameters' names."""
    try:
        return signature.bind(*given, **named)
    except TypeError as error:
        raise misfit(f"its arguments do not fit: {error}") from None


@cache
def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """With its annotations evaluated."""
    return inspect.signature(function, eval_str=True)


def _fitted(given: Any, kind: Any) -> Any:
    if kind is Any or type(given) is kind:
        return given
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (UnionType, Union):
        if type(given) in arguments:
            return given
        fits = (_fitted(given, choice) for choice in arguments)
        return next((value for value in fits if value is not _NO_FIT), _NO_FIT)
    if isinstance(given, Value) and given.array is not None:
        given = given.array
    if isinstance(given, np.ndarray):
        given = given.item() if kind is float and given.size == 1 else given.tolist()
    if origin in (list, Sequence):
        if not isinstance(given, list):
            return _NO_FIT
        items = [_fitted(item, arguments[0]) for item in given]
        return _NO_FIT if any(item is _NO_FIT for item in items) else items
    if origin is Literal:
        fits_as_is = isinstance(given, str) and given in arguments
    elif kind is None:
        fits_as_is = given is None
    elif kind is bool:
        fits_as_is = isinstance(given, int | None)
    elif kind is float:
        fits_as_is = isinstance(given, int | float)
    elif kind is int and isinstance(given, float) and given.is_integer():
        return int(given)
    else:
        fits_as_is = isinstance(given, origin or kind)
    return given if fits_as_is else _NO_FIT
