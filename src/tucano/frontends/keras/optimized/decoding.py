"""The real values of the weights that Keras 3 keeps as integers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tucano import ops
from tucano.frontends.keras.annotations import misfit
from tucano.frontends.keras.calls import Call
from tucano.ir import Array, DerivedTensor, DType, Tensor, Value

_IN_GROUPS = "weights in groups are read as floats, and are small only with --quantize"
_TRITS = (3 ** np.arange(5)).astype(np.uint8)


class Codes(NamedTuple):
    """A matrix of small integers."""

    tensor: Tensor
    bits: int
    name: str


def variable(c: Call, name: str, *shape: int) -> Array:
    """A small one in float32, which must have as many elements as this shape."""
    array = c.layer.weights[name].array
    assert array is not None
    try:
        return array.astype(np.float32).reshape(shape)
    except ValueError:
        raise misfit(f"its {name!r} has the shape {list(array.shape)}") from None


def bytes_of(c: Call, name: str, rank: int | None = None) -> Tensor:
    weights = c.layer.weights[name]
    assert weights.constant is not None
    is_bytes = weights.dtype in (DType.INT8, DType.UINT8) and weights.constant.size
    if not is_bytes or rank not in (None, weights.rank):
        raise misfit(f"its quantized {name!r} cannot be {weights.type}")
    return weights.constant


def unpacked(c: Call, name: str, bits: int, columns: int) -> Codes:
    """Rows are packed one by one, with the first number of a byte in its lowest bits."""
    stored = bytes_of(c, name, 2)
    shifts = np.arange(8 - bits, -1, -bits, dtype=np.uint8)

    def fields(data: Array) -> Array:
        # To the top of the byte and back down, which extends the sign if there is one.
        return np.asarray((data.view(np.uint8)[..., None] << shifts).view(data.dtype) >> 8 - bits)

    return Codes(_rows(stored, fields, len(shifts), columns), bits, c.layer.weights[name].name)


def ternary(c: Call, columns: int) -> Codes:
    """A byte has five digits of base three, each one more than its weight."""
    stored = bytes_of(c, "kernel", 2)

    def digits(data: Array) -> Array:
        trits = data.view(np.uint8)[..., None] // _TRITS % 3
        return np.asarray(trits.view(np.int8) - np.int8(1))

    return Codes(_rows(stored, digits, len(_TRITS), columns), 2, c.layer.weights["kernel"].name)


def _rows(stored: Tensor, split: Callable[[Array], Array], each: int, columns: int) -> Tensor:
    rows, length = stored.shape
    if length != -(-columns // each):
        raise misfit(f"rows of {length} bytes cannot hold its {columns} columns")

    def compute(data: Array) -> Array:
        return split(data).reshape(rows, -1)[:, :columns]

    return DerivedTensor(DType.INT16, (rows, columns), compute, [stored])


def scaled(c: Call, codes: Codes, steps: Array, axis: int) -> Value:
    """With a step for each index along `axis`. The FakeQuant keeps the weights small."""
    factors = steps.reshape([-1] + [1] * (1 - axis))
    tensor = DerivedTensor(DType.FLOAT32, codes.tensor.shape, lambda q: q * factors, [codes.tensor])
    real = c.b.constant(tensor, name=codes.name)
    if not (np.isfinite(steps) & (steps > 0)).all():
        return real
    half = 1 << codes.bits - 1
    low, high = (tuple((steps.astype(np.float64) * end).tolist()) for end in (-half, half - 1))
    return c.b.add(ops.FakeQuant(real, low, high, codes.bits, axis=axis, is_encoding=True))


def grouped(c: Call, codes: Codes, names: Sequence[str], axis: int) -> Value:
    """(q - zero) * scale, where "g_idx" tells the group of each index along `axis`.

    No kernel takes a zero point for each group.
    """
    shape = codes.tensor.shape
    sizes = (-1, shape[1]) if axis == 0 else (shape[0], -1)
    scales, zeros = (variable(c, name, *sizes) for name in names)
    groups = variable(c, "g_idx", shape[axis])
    if scales.shape != zeros.shape or not ((groups >= 0) & (groups < scales.shape[axis])).all():
        raise misfit("its groups do not fit its scales")
    indices = groups.astype(np.intp)
    gains = variable(c, "awq_scales", shape[0], 1) if "awq_scales" in c.layer.weights else 1

    def compute(q: Array) -> Array:
        return np.asarray((q - zeros.take(indices, axis)) * scales.take(indices, axis) / gains)

    if not c.tracer.options.quantizes_weights:
        c.b.note("notice", _IN_GROUPS)
    return c.b.constant(
        DerivedTensor(DType.FLOAT32, shape, compute, [codes.tensor]), name=codes.name
    )
