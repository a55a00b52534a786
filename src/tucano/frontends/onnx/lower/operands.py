"""Reading the operands of ONNX ops: axes, indices that may be negative, and sizes in int64."""

from __future__ import annotations

from collections.abc import Sequence

from tucano.errors import InvalidModelError
from tucano.ir import Dim, DType, Symbol, Value, dims
from tucano.ir.dims import normalize_axis
from tucano.lib.indexing import from_end
from tucano.lib.sizes import as_size, as_sizes, constant_ints
from tucano.ops import Builder, Size
from tucano.rewrite.bounds import bounds, fits_int32

LARGEST_SIZE = DType.INT32.limits[1]


def require(condition: object, cause: str) -> None:
    """Raise InvalidModelError for a node that breaks a rule of its op."""
    if not condition:
        raise InvalidModelError(cause, "Check the input shapes, or export the model again.")


def require_rank(x: Value, least: int) -> None:
    """For an operand that needs at least that many axes."""
    require(x.rank >= least, f"{x.type} has fewer than {least} axes")


def integers(x: Value) -> Value:
    """An operand that must hold sizes, axes or indices."""
    require(x.dtype.is_integer, f"integers are needed, not {x.type}")
    return x


def floats(x: Value) -> Value:
    """An operand that must hold real numbers."""
    require(x.dtype.is_float, f"floats are needed, not {x.type}")
    return x


def is_given(x: Value | None) -> bool:
    """Exporters leave an optional input out by its name, or by an empty tensor."""
    return x is not None and 0 not in (x.type.shape or ())


def distinct_axes(axes: Sequence[int], rank: int) -> list[int]:
    """Counted from the first, in the order given."""
    found = [normalize_axis(axis, rank) for axis in axes]
    require(len(set(found)) == len(found), f"the axes {list(axes)} repeat")
    return found


def axes_in(axes: Value, rank: int) -> list[int]:
    """`distinct_axes` of an operand, which must be constant."""
    return distinct_axes(constant_ints(integers(axes), "its axes"), rank)


def single(b: Builder, x: Value) -> Value:
    """An operand of one element, as a scalar."""
    return b.reshape(x, [])


def size_in(b: Builder, x: Value) -> Size:
    """The one integer of an operand."""
    return as_size(b, single(b, integers(x)))


def sizes_in(b: Builder, x: Value, count: int | None = None) -> list[Size]:
    """The integers of a vector, which must be `count` if that is given."""
    if integers(x).constant is None:
        x = b.vector(b.reshape(x, [-1 if count is None else count]))
    sizes = as_sizes(b, x)
    require(count in (None, len(sizes)), f"{count} numbers are needed, not {len(sizes)}")
    return sizes


def saturated(b: Builder, x: Value) -> Value:
    """As int32, where a bound may be as large as an int64 gets, to stand for none."""
    if is_small(integers(x)):
        return b.cast(x, DType.INT32)
    return b.cast(b.clip(x, -LARGEST_SIZE, LARGEST_SIZE), DType.INT32)


def is_small(x: Value) -> bool:
    """Whether an int32 is known to hold each of these integers."""
    if x.partial is None:
        return fits_int32(x)
    return fits_int32(x) or all(
        abs(dim) <= LARGEST_SIZE if isinstance(dim, int) else dim.is_size_like
        for dim in x.partial.flat
    )


def known(size: Size) -> Dim:
    """What a size is known to be equal to."""
    return size if isinstance(size, int) else (size.elements or [Symbol(signed=True)])[0]


def is_natural(x: Dim | Value) -> bool:
    """Whether it is known to hold no negative number."""
    if not isinstance(x, Value):
        return dims.is_natural(x)
    if x.constant is not None:
        return bool((x.constant.numpy() >= 0).all())
    return bounds(x)[0] >= 0 or (x.partial is not None and all(map(is_natural, x.partial.flat)))


def at_least_zero(b: Builder, size: Size) -> Size:
    """Adds no op for what is known not to be negative."""
    if is_natural(size):
        return size
    return 0 if isinstance(size, int) else b.maximum(size, 0)


def from_start(b: Builder, indices: Value, size: Size) -> Value:
    """Indices that may count from the end, as int32. Those out of range stay so."""
    is_plain = is_natural(integers(indices))
    indices = b.cast(indices, DType.INT32)
    if is_plain:
        return indices
    if indices.constant is not None and (indices.constant.numpy() < 0).all():
        return indices + size
    return from_end(b, indices, size)


def in_float32(b: Builder, x: Value) -> Value:
    """A narrower float as float32, in which ONNX keeps statistics."""
    return b.cast(x, DType.FLOAT32) if floats(x).dtype.bits < 32 else x
