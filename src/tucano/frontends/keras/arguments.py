"""The several ways in which Keras takes axes and sizes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from tucano.ir import Value
from tucano.ir.dims import normalize_axis
from tucano.ops import Builder

Axes: TypeAlias = int | Sequence[int] | None
# One size for all spatial axes, or one for each.
Steps: TypeAlias = int | Sequence[int]


def axis_list(x: Value, axis: Axes) -> list[int]:
    """In the order given, and negative where they were. None stands for all."""
    return list(range(x.rank)) if axis is None else np.ravel(axis).astype(int).tolist()


def axes_of(x: Value, axis: Axes) -> list[int]:
    """Ascending, and counted from the first."""
    return sorted(normalize_axis(a, x.rank) for a in axis_list(x, axis))


def flattened_without(b: Builder, x: Value, axis: int | None) -> tuple[Value, int]:
    """No axis stands for that of the flattened tensor."""
    return (b.reshape(x, [-1]), 0) if axis is None else (x, normalize_axis(axis, x.rank))


def per_axis(given: Steps, rank: int) -> list[int]:
    """A size for each of `rank` spatial axes."""
    sizes = [given] * rank if isinstance(given, int) else [int(size) for size in given]
    if len(sizes) != rank:
        raise ValueError(f"{rank} sizes are needed, not {given}")
    return sizes
