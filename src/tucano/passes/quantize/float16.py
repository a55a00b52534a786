"""Stores constants as float16, but for those that would lose too much in it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache, partial

import numpy as np

from tucano import ops
from tucano.ir import Array, DerivedTensor, DType, Graph, Model, Note, Op, Tensor, Value, constant
from tucano.passes.optimize.matching import MOST_ELEMENTS_READ, as_linear, magnitude
from tucano.passes.optimize.noise import SMALLEST_FLOAT16_WEIGHTS
from tucano.passes.quantize.balanced_rounding import balanced_float16
from tucano.passes.quantize.operands import dequantized, float_constants

# Smaller constants save less than the op that expands them would cost.
_FEWEST = 64
# Larger weights are rounded to the nearest, since sorting them would slow the conversion down.
_MOST_BALANCED = 1 << 16
# Four times float16's own rounding. Only a factor that underflows is further off.
_MOST_RELATIVE_ERROR = 2.0**-9
# Shifts above 4 round by more. They mostly cancel a mean, and their error is then what is left.
_MOST_ERROR_OF_SHIFT = 2.0**-10


def store_as_float16(model: Model, users: Iterable[Op]) -> None:
    """The constants of these ops. Each is expanded once in each graph, by a DEQUANTIZE."""

    @cache
    def halved(value: Value) -> Value | None:
        assert value.constant is not None
        if not _fits(value.constant):
            message = "weights outside the range of float16 stay in float32"
            model.notes.append(Note("notice", message, value.name))
            return None
        shape = value.constant.shape
        tensor = DerivedTensor(DType.FLOAT16, shape, _rounding(value), [value.constant])
        return constant(tensor, name=value.name)

    expanded: dict[tuple[Graph | None, Value], Value] = {}
    for op in users:
        if isinstance(op, ops.Foreign):
            continue
        for position, value in float_constants(op, _FEWEST):
            if not _needs_precision(op, value) and (stored := halved(value)):
                if (op.graph, value) not in expanded:
                    expanded[op.graph, value] = dequantized(stored, op)
                op.set_input(position, expanded[op.graph, value])


def _rounding(value: Value) -> Callable[[Array], Array]:
    layer, tensor = value.users[0], value.constant
    assert tensor is not None
    if not (isinstance(layer, ops.Affine) and value is layer.weights):
        return np.asarray
    if tensor.size > _MOST_BALANCED or len(tensor.shape) not in (2, 4):
        return np.asarray
    axis = layer.layout.output_axis
    return partial(balanced_float16, output_axis=axis, is_rectified=_is_rectified(layer.x))


def _is_rectified(x: Value) -> bool:
    op = x.producer
    if isinstance(op, ops.Affine | ops.Arithmetic):
        return op.activation.bounds[0] == 0
    return isinstance(op, ops.View | ops.Pool | ops.Mean) and _is_rectified(op.data)


def _fits(tensor: Tensor) -> bool:
    """Whether nothing overflows, and the elements as a whole do not underflow."""
    peak = 0.0
    for chunk in tensor.chunks():
        own = max(chunk.max(initial=0), -chunk.min(initial=0))
        if not np.isfinite(own):
            own = np.abs(chunk).max(initial=0, where=np.isfinite(chunk))
        peak = max(peak, float(own))
    return peak == 0 or SMALLEST_FLOAT16_WEIGHTS <= peak <= DType.FLOAT16.largest


def _needs_precision(op: Op, value: Value) -> bool:
    """Whether it is a scale or a shift whose rounding may show in the result."""
    tensor = value.constant
    is_bias = isinstance(op, ops.Affine) and value is op.bias
    if not (is_bias or isinstance(op, ops.Arithmetic | ops.SquaredDifference)):
        return False
    if tensor is None or tensor.size > MOST_ELEMENTS_READ:
        return False
    # One number for each channel saves next to nothing, and may be far above the signal.
    if max(tensor.shape) == tensor.size:
        return True
    array = tensor.numpy()
    array = array[np.abs(array) <= DType.FLOAT16.largest]
    error = np.abs(array.astype(np.float16) - array)
    if isinstance(op, ops.Mul | ops.Div):
        return bool((error > _MOST_RELATIVE_ERROR * np.abs(array)).any())
    # A feature's mean may be any number of times its deviation, which a later factor makes one.
    is_mean = any(map(_scales_up, op.output.users))
    return bool(error.max(initial=0) > (0 if is_mean else _MOST_ERROR_OF_SHIFT))


def _scales_up(op: Op) -> bool:
    linear = as_linear(op)
    return linear is not None and linear.scale is not None and magnitude(linear.scale) > 1
