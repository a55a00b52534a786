"""Views of a tensor with fewer axes."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from functools import reduce
from typing import TypeAlias

from tucano.ir import Op, Value
from tucano.ir.dims import fresh_dims
from tucano.ops import Builder, Size

# The axes that each axis of a view stands for.
Groups: TypeAlias = list[list[int]]


def product(sizes: Sequence[Size]) -> Size:
    """The product of sizes, which is an int if they all are."""
    known = math.prod(size for size in sizes if isinstance(size, int))
    computed = [size for size in sizes if isinstance(size, Value)]
    if not computed:
        return known
    total = reduce(Value.__mul__, computed)
    return total if known == 1 else total * known


def runs(keys: Sequence[Hashable]) -> Groups:
    """Neighbours with equal keys together. None joins any group."""
    groups: Groups = []
    current = None
    for axis, key in enumerate(keys):
        if not groups or (None not in (key, current) and key != current):
            groups.append([])
        groups[-1].append(axis)
        current = current if key is None else key
    return groups


def view(b: Builder, x: Value, groups: Groups) -> Value:
    """`x` may lack leading axes, as in broadcasting."""
    missing = sum(map(len, groups)) - x.rank
    sizes = [1] * missing + b.dims(x)
    return b.reshape(x, [product([sizes[axis] for axis in group]) for group in groups])


def elements(b: Builder, vector: Value, count: int) -> list[Size]:
    """Each element of a small integer tensor, as an int where it is known."""
    flat = b.reshape(vector, [count])
    known = flat.elements or fresh_dims(count)
    return [size if isinstance(size, int) else flat[i] for i, size in enumerate(known)]


def add_like(b: Builder, new: Op, old: Op) -> list[Value]:
    """Add an op whose results have other shapes than the old one's, but their quantization."""
    pairs = zip(old.outputs, new.result_types(), strict=True)
    return b.add_all(new, [result.type.with_shape(type.shape) for result, type in pairs])
