"""Layers that merge several tensors into one."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce

from tucano.frontends.keras.annotations import misfit
from tucano.frontends.keras.arguments import counted
from tucano.frontends.keras.calls import Call, Masked
from tucano.frontends.keras.lattice import operand_dtype, quotient_dtype
from tucano.frontends.keras.registry import layer
from tucano.ir import DType, Value
from tucano.ir.dims import normalize_axis
from tucano.lib.einsum import dot_general
from tucano.lib.normalization import l2_normalize
from tucano.ops import Builder

# From this release on, a step counts if any input has it; before, only if all have.
_UNITES_MASKS = (3, 4)


def _promoted(c: Call, inputs: Sequence[Value]) -> list[Value]:
    if not inputs:
        raise misfit("it has no inputs")
    dtype = operand_dtype("Concatenate", [list(map(Masked, inputs))], c.version)
    return [c.b.cast(x, dtype) for x in inputs]


def _aligned(c: Call, inputs: Sequence[Value]) -> list[Value]:
    """Those of lower rank get new axes after the batch."""
    values = _promoted(c, inputs)
    rank = max(x.rank for x in values)
    return [c.b.expand_dims(x, *[1] * (rank - x.rank)) if x.rank else x for x in values]


def _arriving(c: Call) -> list[Value | None]:
    """The first releases of Keras 3 lose the masks of tensors in a list."""
    masks = c.masks("inputs")
    return [None] * len(masks) if c.keras_3 and c.version < _UNITES_MASKS else masks


def _merged(c: Call, y: Value) -> Masked:
    if y is (first := c.tensors("inputs")[0]).value and len(c.tensors("inputs")) == 1:
        return first
    masks = _arriving(c)
    present = [mask for mask in masks if mask]
    if not present or (c.version >= _UNITES_MASKS and len(present) < len(masks)):
        return Masked(y)
    return Masked(y, reduce(operator.or_ if c.version >= _UNITES_MASKS else operator.and_, present))


def _skipping(
    c: Call, inputs: Sequence[Value], combine: Callable[[Value, Value], Value]
) -> tuple[Value, Value | None]:
    """Combine the inputs that are not masked at each step, and say where there are any."""
    b, values = c.b, _aligned(c, inputs)
    if c.version < _UNITES_MASKS:
        return reduce(combine, values), None
    masks = [mask and b.expand_dims(mask, -1) for mask in c.masks("inputs")]
    y, has_y = values[0], masks[0]
    for x, has_x in zip(values[1:], masks[1:], strict=True):
        both = combine(y, x)
        both = b.select(has_x, both, y) if has_x else both
        alone = b.select(has_x, x, y) if has_x else x
        y = b.select(has_y, both, alone) if has_y else both
        has_y = has_y and has_x and has_y | has_x
    return y, has_y


@layer("Add")
def add(c: Call, inputs: list[Value]) -> Masked:
    return _merged(c, reduce(operator.add, _aligned(c, inputs)))


@layer("Subtract")
def subtract(c: Call, inputs: list[Value]) -> Masked:
    first, second = _aligned(c, counted("inputs", inputs, 2))
    return _merged(c, first - second)


@layer("Average")
def average(c: Call, inputs: list[Value]) -> Masked:
    total = reduce(operator.add, _aligned(c, inputs))
    return _merged(c, c.b.cast(total, quotient_dtype(total.dtype)) / len(inputs))


@layer("Multiply")
def multiply(c: Call, inputs: list[Value]) -> Masked:
    y, counts = _skipping(c, inputs, operator.mul)
    return _merged(c, c.b.select(counts, y, 0) if counts else y)


@layer("Maximum", "Minimum")
def extreme(c: Call, inputs: list[Value]) -> Masked:
    combine = c.b.minimum if c.layer.kind == "Minimum" else c.b.maximum
    return _merged(c, _skipping(c, inputs, combine)[0])


@layer("Concatenate")
def concatenate(c: Call, inputs: list[Value] | Value, *, axis: int) -> Masked:
    b, masks = c.b, _arriving(c)
    values = _promoted(c, inputs) if isinstance(inputs, list) else [inputs]
    axis = normalize_axis(axis, values[0].rank)
    y = b.concat(values, axis)
    if not any(masks):
        return Masked(y)
    filled = [mask or _all_steps(b, x) for x, mask in zip(values, masks, strict=True)]
    if axis < y.rank - 1:
        return Masked(y, b.concat(filled, axis))
    return Masked(y, reduce(operator.or_ if c.version >= _UNITES_MASKS else operator.and_, filled))


def _all_steps(b: Builder, x: Value) -> Value:
    return b.fill(b.dims(x)[:-1], True, DType.BOOL)


@layer("Dot")
def dot(c: Call, inputs: list[Value], *, axes: int | Sequence[int], normalize: bool) -> Value:
    b = c.b
    x, y = _promoted(c, counted("inputs", inputs, 2))
    first, second = [axes, axes] if isinstance(axes, int) else counted("axes", axes, 2)
    first, second = normalize_axis(first, x.rank), normalize_axis(second, y.rank)
    if 0 in (first, second):
        raise misfit("the batch axis is summed over")
    if normalize:
        least = 1e-14 if c.keras_3 else 1e-12
        x, y = l2_normalize(b, x, [first], least), l2_normalize(b, y, [second], least)
    product = dot_general(b, x, y, summed=[(first, second)], batch=[(0, 0)])
    return b.expand_dims(product, 1) if product.rank == 1 else product
