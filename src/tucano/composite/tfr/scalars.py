"""Arithmetic on numbers and attributes, with the meaning that it has in Python.

A term is an `Ssa`, a list of terms, or any other Python object, which is then a constant.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tucano.composite.dtypes import as_dtype
from tucano.composite.tfr.text import (
    ATTR,
    BOOL,
    FLOAT,
    INDEX,
    INT,
    NUMBERS,
    SHAPE,
    TENSOR,
    TENSORS,
    Ssa,
    Writer,
    attribute,
    number,
    outside,
)
from tucano.ir import DType

# In Python, for integers and for floats.
_ARITHMETIC: dict[type, tuple[Callable[[Any, Any], Any], str, str]] = {
    ast.Add: (operator.add, "addi", "addf"),
    ast.Sub: (operator.sub, "subi", "subf"),
    ast.Mult: (operator.mul, "muli", "mulf"),
    ast.Div: (operator.truediv, "", "divf"),
    ast.FloorDiv: (operator.floordiv, "floordivsi", ""),
    ast.Mod: (operator.mod, "", ""),
    ast.Pow: (operator.pow, "", ""),
}
_COMPARISONS: dict[type, tuple[Callable[[Any, Any], Any], str, str]] = {
    ast.Eq: (operator.eq, "eq", "oeq"),
    ast.NotEq: (operator.ne, "ne", "une"),
    ast.Lt: (operator.lt, "slt", "olt"),
    ast.LtE: (operator.le, "sle", "ole"),
    ast.Gt: (operator.gt, "sgt", "ogt"),
    ast.GtE: (operator.ge, "sge", "oge"),
}
_NOUNS = {TENSOR: "a tensor", TENSORS: "a list of tensors", ATTR: "an attribute", SHAPE: "a shape"}


def is_constant(term: Any) -> bool:
    return all(map(is_constant, term)) if isinstance(term, list) else not isinstance(term, Ssa)


def is_natural(term: Any) -> bool:
    return term.natural if isinstance(term, Ssa) else isinstance(term, int) and term >= 0


def type_of(term: Any) -> str:
    """The MLIR type that a term would have. It is empty for a list and for other objects."""
    if isinstance(term, Ssa):
        return term.type
    if isinstance(term, bool | np.bool_):
        return BOOL
    if isinstance(term, int | np.integer):
        return INT
    if isinstance(term, float | np.floating):
        return FLOAT
    return ATTR if isinstance(term, str) or as_dtype(term) else ""


def noun(term: Any) -> str:
    if isinstance(term, Ssa):
        return (
            f"an attribute of type {term.kind}" if term.kind else _NOUNS.get(term.type, "a number")
        )
    return "a list" if isinstance(term, list) else f"{term!r:.40}"


def as_number(out: Writer, term: Any, type: str) -> Ssa:
    """`type` may also be i32. Only what loses nothing in Python is converted."""
    own = type_of(term)
    if own not in NUMBERS or (own == FLOAT != type) or (type == BOOL != own):
        wanted = {BOOL: "a bool", FLOAT: "a number"}.get(type, "an integer")
        raise outside(f"{noun(term)} in place of {wanted}")
    if not isinstance(term, Ssa):
        return out.emit(f"arith.constant {number(term, type)}", type, natural=is_natural(term))
    if own == type:
        return term
    if own != INT and type != INT:
        return as_number(out, as_number(out, term, INT), type)
    if own == INT:
        op = {FLOAT: "sitofp", INDEX: "index_cast"}.get(type, "trunci")
    else:
        op = "extui" if own == BOOL else "index_cast"
    return out.emit(f"arith.{op} {term.name} : {own} to {type}", type, natural=term.natural)


def as_attr(out: Writer, term: Any) -> Ssa:
    """A string or a dtype."""
    if isinstance(term, Ssa) and term.type == ATTR:
        return term
    if type_of(term) != ATTR:
        raise outside(f"{noun(term)} in place of a string or a dtype")
    if isinstance(term, str):
        text, known = attribute(term), {"kind": "string", "dtype": DType.STRING}
    else:
        text, known = attribute(as_dtype(term)), {"kind": "type"}
    return out.emit(f"tfr.constant {text} -> {ATTR}", ATTR, **known)


def _common_type(x: Any, y: Any) -> str:
    for term in (x, y):
        if type_of(term) in (TENSOR, TENSORS):
            raise outside("a Python operator on tensors", "Call an op, such as raw_ops.AddV2.")
        if type_of(term) not in NUMBERS:
            raise outside(f"this operator on {noun(term)}")
    if FLOAT in (type_of(x), type_of(y)):
        return FLOAT
    return INDEX if all(term.type == INDEX for term in (x, y) if isinstance(term, Ssa)) else INT


def arithmetic(out: Writer, op: ast.operator, x: Any, y: Any) -> Any:
    if type(op) not in _ARITHMETIC:
        raise outside("this operator")
    python, on_integers, on_floats = _ARITHMETIC[type(op)]
    if not isinstance(x, Ssa) and not isinstance(y, Ssa):
        return python(x, y)
    common = _common_type(x, y)
    if isinstance(op, ast.Mod) and common != FLOAT:  # `remsi` takes the sign of the dividend
        whole = arithmetic(out, ast.Mult(), arithmetic(out, ast.FloorDiv(), x, y), y)
        return arithmetic(out, ast.Sub(), x, whole)
    common = FLOAT if isinstance(op, ast.Div) else common
    if not (name := on_floats if common == FLOAT else on_integers):
        raise outside("this operator on such numbers")
    natural = is_natural(x) and is_natural(y) and not isinstance(op, ast.Sub)
    left, right = as_number(out, x, common), as_number(out, y, common)
    return out.emit(f"arith.{name} {left.name}, {right.name} : {common}", common, natural=natural)


def negative(out: Writer, x: Any) -> Any:
    if isinstance(x, Ssa) and x.type == FLOAT:
        return out.emit(f"arith.negf {x.name} : {FLOAT}", FLOAT)
    return arithmetic(out, ast.Sub(), 0, x) if isinstance(x, Ssa) else -x


def logical(out: Writer, name: str, terms: list[Any]) -> Any:
    """`andi`, `ori` or `xori` over bools."""
    python = {"andi": operator.and_, "ori": operator.or_, "xori": operator.xor}[name]
    result, *others = terms
    for term in others:
        if is_constant([result, term]):
            result = python(result, term)
        else:
            left, right = as_number(out, result, BOOL), as_number(out, term, BOOL)
            result = out.emit(f"arith.{name} {left.name}, {right.name} : {BOOL}", BOOL)
    return result


def inverse(out: Writer, term: Any) -> Any:
    return logical(out, "xori", [truth(out, term), True])


def truth(out: Writer, term: Any) -> Any:
    if not isinstance(term, Ssa):
        return bool(term)
    if term.type == BOOL:
        return term
    if term.type not in NUMBERS and term.kind != "string":
        raise outside(f"{noun(term)} as a condition", "Decide by attributes and shapes.")
    return compare(out, ast.NotEq(), term, "" if term.kind == "string" else 0)


def compare(out: Writer, op: ast.cmpop, x: Any, y: Any) -> Any:
    if isinstance(op, ast.In | ast.NotIn):
        if not isinstance(y, list):
            raise outside(f"`in` on {noun(y)}")
        found = logical(out, "ori", [compare(out, ast.Eq(), x, item) for item in y] or [False])
        return found if isinstance(op, ast.In) else inverse(out, found)
    if isinstance(op, ast.Is | ast.IsNot):
        if y is not None:
            raise outside("`is`", "Use ==.")
        return (x is None) == isinstance(op, ast.Is)
    python, on_integers, on_floats = _COMPARISONS[type(op)]
    if is_constant([x, y]):
        return bool(python(x, y))
    if type_of(x) == type_of(y) == ATTR and isinstance(op, ast.Eq | ast.NotEq):
        if any(isinstance(term, Ssa) and term.kind == "type" for term in (x, y)):
            x, y = (as_dtype(term) or term for term in (x, y))  # a dtype equals its name
        left, right = as_attr(out, x), as_attr(out, y)
        equal = out.emit(f"tfr.equal {left.name}, {right.name} -> {BOOL}", BOOL)
        return equal if isinstance(op, ast.Eq) else inverse(out, equal)
    common = _common_type(x, y)
    name = f"cmpf {on_floats}" if common == FLOAT else f"cmpi {on_integers}"
    left, right = as_number(out, x, common), as_number(out, y, common)
    return out.emit(f"arith.{name}, {left.name}, {right.name} : {common}", BOOL)
