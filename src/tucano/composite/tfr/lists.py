"""Lists of tensors, lists of numbers, and shapes."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any

from tucano.composite.tfr.scalars import arithmetic, as_number, compare, is_natural, noun, type_of
from tucano.composite.tfr.text import (
    ATTR,
    INDEX,
    SHAPE,
    TENSOR,
    TENSORS,
    Ssa,
    Writer,
    names,
    outside,
    types,
)

_SIZE = "!shape.size"


class Results(list[Any]):
    """Several results, which are no tensor. Those of an op also have names."""

    fields: Sequence[str] = ()


def build_list(out: Writer, items: Sequence[Ssa], type: str, **known: Any) -> Ssa:
    return out.emit(f'"tfr.build_list"({names(items)}) : ({types(items)}) -> {type}', type, **known)


def dtype_attr(out: Writer, tensor: Ssa) -> Ssa:
    """The dtype of a tensor, or of the first in a list."""
    if tensor.type == TENSORS:
        tensor = element(out, tensor, 0)
    return out.emit(f"tfr.get_element_type {tensor.name} -> {ATTR}", ATTR, kind="type")


def shape_of(out: Writer, tensor: Ssa) -> Ssa:
    return out.emit(f"tfr.get_shape {tensor.name} -> {SHAPE}", SHAPE, source=tensor)


def _as_index(out: Writer, text: str) -> Ssa:
    size = out.emit(f"{text} -> {_SIZE}", _SIZE)
    return out.emit(f"shape.size_to_index {size.name} : {_SIZE}", INDEX, natural=True)


def length(out: Writer, term: Any) -> Any:
    if not isinstance(term, Ssa):
        return len(term)
    if term.type == TENSORS:
        return out.emit(f"tfr.get_length {term.name} -> {INDEX}", INDEX, natural=True)
    if term.type == SHAPE:
        return _as_index(out, f"shape.rank {term.name} : {SHAPE}")
    raise outside(f"the length of {noun(term)}")


def element(out: Writer, term: Any, index: Any) -> Any:
    if not isinstance(term, Ssa) and not isinstance(index, Ssa):
        return term[index]
    if isinstance(term, list) and term and all(type_of(item) == TENSOR for item in term):
        term = build_list(out, term, TENSORS)
    if type_of(term) == TENSOR:
        raise outside("an index into a tensor", "Call an op, such as raw_ops.GatherV2.")
    if type_of(term) not in (TENSORS, SHAPE):
        raise outside(f"this index into {noun(term)}")
    at = _from_start(out, term, index).name
    if term.type == SHAPE:
        return _as_index(out, f"shape.get_extent {term.name}, {at} : {SHAPE}, {INDEX}")
    text = f"tfr.get_element {term.name}[{at}] : ({TENSORS}, {INDEX}) -> {TENSOR}"
    return out.emit(text, TENSOR, dtype=term.dtype)


def _from_start(out: Writer, term: Ssa, index: Any) -> Ssa:
    """In Python, a negative index counts from the end."""
    at = as_number(out, index, INDEX)
    if is_natural(index):
        return at
    wrapped: Ssa = arithmetic(out, ast.Add(), at, length(out, term))
    if not isinstance(index, Ssa):
        return wrapped
    below = compare(out, ast.Lt(), at, 0)
    return out.emit(f"arith.select {below.name}, {wrapped.name}, {at.name} : {INDEX}", INDEX)
