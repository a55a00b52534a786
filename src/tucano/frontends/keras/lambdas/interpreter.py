"""Adds the ops that a stored function computes, one expression after another."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tucano.errors import UnsupportedError
from tucano.frontends.keras.annotations import call_checked
from tucano.frontends.keras.calls import Call, Masked
from tucano.frontends.keras.lambdas import names, values
from tucano.frontends.keras.lambdas.program import Expression
from tucano.frontends.keras.lambdas.stored import Written, named_function
from tucano.frontends.keras.lambdas.values import DTypeName, Stored

_DEEPEST = 32
# These return their very input, with its mask, where they have nothing to do.
_HAND_ON = ("cast", "convert_to_tensor", "cast_to_floatx", "linear")


def restored(saved: Any) -> Any:
    """A value from the file as the function sees it."""
    if isinstance(saved, list):
        return Stored(map(restored, saved))
    if not isinstance(saved, dict):
        return saved
    if saved.get("class_name") == "function":
        return names.meaning(named_function(saved))
    if "class_name" in saved:
        raise UnsupportedError(f"it uses an object of the class {saved['class_name']!r:.60}")
    return {key: restored(item) for key, item in saved.items()}


def apply(c: Call, function: Written | str, given: Sequence[Any], named: Mapping[str, Any]) -> Any:
    """The result of a stored function for these arguments. An input is a `Masked`."""
    if isinstance(function, str):
        return _call(c, names.meaning(function), function, given, named)
    variables = _variables(function, given, named)
    program, budget = function.program, 4 * values.MOST_ELEMENTS
    results: list[Any] = []
    used = set(program.paths())
    roots = {path.partition(".")[0] for kind, path, _ in used if kind == "global"}
    for root in sorted(roots & names.CUSTOMARY.keys()):
        c.b.note(
            "notice", f"the file has only the name `{root}`: it is read as {names.told(c, root)}"
        )
    for expression in program.expressions:
        kind, detail, places = expression
        operands = [results[place] for place in places]
        if kind == "variable":
            result = variables[detail]
        elif kind in ("global", "imported"):
            path = names.path_of if kind == "global" else names.imported
            result = names.meaning(path(detail)) if expression in used else None
        elif kind == "call":
            count = len(operands) - len(detail)
            keywords = dict(zip(detail, operands[count:], strict=True))
            label = str(program.expressions[places[0]].detail)
            result = _call(c, operands[0], label, operands[1:count], keywords)
        elif kind == "call_with_items":
            label = str(program.expressions[places[0]].detail)
            result = _call(c, operands[0], label, values.items(c, operands[1]), {})
        else:
            result = _evaluated(c, expression, operands)
        if kind != "variable":
            budget = _spent(budget, result)
        results.append(result)
    return results[program.result]


def _variables(function: Written, given: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
    code = function.program.code
    positional = code.parameters[: code.positional]
    if len(given) > len(positional) or not named.keys() <= set(code.parameters[len(given) :]):
        raise UnsupportedError("its arguments do not fit its function")
    bound = dict(zip(reversed(positional), restored(function.defaults)[::-1], strict=False))
    bound |= dict(zip(positional, given, strict=False)) | dict(named)
    if missing := [name for name in code.parameters if name not in bound]:
        raise UnsupportedError(f"the value of its {missing[0]!r:.60} is not in the file")
    return bound | dict(zip(code.free, restored(function.closure), strict=True))


def _evaluated(c: Call, expression: Expression, operands: list[Any]) -> Any:
    match expression.kind:
        case "constant":
            return expression.detail
        case "attribute":
            return values.attribute(c, operands[0], expression.detail)
        case "operator":
            return values.operate(c, expression.detail, *operands)
        case "index":
            return values.item(c, *operands)
        case "slice":
            return slice(*operands)
        case "tuple":
            return tuple(operands)
        case "list":
            return operands
    items = [item for operand in operands for item in values.items(c, operand)]
    if expression.kind == "unpack" and len(items) != expression.detail:
        raise UnsupportedError(f"it unpacks {len(items)} values into {expression.detail}")
    return tuple(items) if expression.kind == "freeze" else items


def _call(
    c: Call, function: Any, label: str, given: Sequence[Any], named: Mapping[str, Any]
) -> Any:
    if isinstance(function, DTypeName) and function.endswith(("32", "64")) and len(given) == 1:
        return values.array(given[0], function)
    if not callable(function):
        raise UnsupportedError("it calls something whose code is not in the file")
    keywords = {name: values.plain(x) for name, x in named.items() if name != "name"}
    result = call_checked(function, c, *values.plain(given), **keywords)
    first = next(iter(given), None)
    is_same = isinstance(first, Masked) and result is first.value
    return first if is_same and label.rpartition(".")[2] in _HAND_ON else result


def _size(x: Any) -> int:
    return len(x) if isinstance(x, list | tuple) else x.size if isinstance(x, np.ndarray) else 1


def _spent(budget: int, result: Any) -> int:
    """A few steps can double a list many times, so all the items that are made are counted."""
    level = [result]
    for _ in range(_DEEPEST):
        budget -= sum(map(_size, level))
        if budget < 0:
            break
        parts = ((x.start, x.stop, x.step) if isinstance(x, slice) else x for x in level)
        if not (level := [item for x in parts if isinstance(x, list | tuple) for item in x]):
            return budget
    raise UnsupportedError("its constants are too large, or too deeply nested")
