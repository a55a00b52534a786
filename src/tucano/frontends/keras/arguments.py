"""The several ways in which Keras takes axes, sizes and literals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np

from tucano.frontends.keras.annotations import misfit
from tucano.ir import Value
from tucano.ir.dims import normalize_axis
from tucano.ops import Builder

T = TypeVar("T")
Axes: TypeAlias = int | Sequence[int] | None
# One size for all spatial axes, or one for each.
Steps: TypeAlias = int | Sequence[int]
KernelForm: TypeAlias = Literal["plain", "depthwise", "transposed"]


def numbers(name: str, given: Any) -> np.ndarray[Any, Any]:
    """A literal as an array: a number, or lists of them that are equally long."""
    try:
        array = np.asarray(given)
    except ValueError:
        raise misfit(f"its {name!r} has lists of different lengths") from None
    if array.dtype.kind not in "buifc":
        raise misfit(f"its {name!r} must be numbers, and not {given!r:.60}")
    return array


def counted(what: str, items: Sequence[T], count: int) -> Sequence[T]:
    """The items, of which there must be this many."""
    if len(items) != count:
        raise misfit(f"it takes {count} {what}, not {len(items)}")
    return items


def require_rank(what: str, x: Value, least: int, most: int | None = None) -> None:
    """Refuse a tensor that has too few or too many axes."""
    if x.rank < least or (most is not None and x.rank > most):
        raise misfit(f"{what} cannot be {x.type}")


def axis_list(x: Value, axis: Axes) -> list[int]:
    """In the order given, and negative where they were. None stands for all."""
    if axis is None:
        return list(range(x.rank))
    axes: list[int] = numbers("axis", axis).astype(int).ravel().tolist()
    return axes


def axes_of(x: Value, axis: Axes) -> list[int]:
    """Ascending, and counted from the first."""
    return sorted(normalize_axis(a, x.rank) for a in axis_list(x, axis))


def flattened_without(b: Builder, x: Value, axis: int | None) -> tuple[Value, int]:
    """No axis stands for that of the flattened tensor."""
    return (b.reshape(x, [-1]), 0) if axis is None else (x, normalize_axis(axis, x.rank))


def per_axis(given: Steps, rank: int) -> list[int]:
    """A size for each of `rank` spatial axes."""
    sizes = [given] * rank if isinstance(given, int) else given
    return list(counted("sizes, one for each spatial axis", sizes, rank))
