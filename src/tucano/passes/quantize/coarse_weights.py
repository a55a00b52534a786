"""Without samples, tells from the weights alone which would lose too much in their type."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np

from tucano import ops
from tucano.errors import listing
from tucano.ir import Array, DType, Model, Note, Op, Value
from tucano.passes.optimize.matching import as_linear
from tucano.passes.quantize.blockwise import has_steps, takes_blocks
from tucano.passes.quantize.layer_noise import DEAD, Rounding, evenly_weighted_db, some_rows
from tucano.passes.quantize.operands import FEWEST_WEIGHTS, float_constants
from tucano.passes.quantize.plan import Precision
from tucano.passes.quantize.tables import is_tied, table_of
from tucano.targets.litert import LiteRT

_FINER = {DType.INT4: DType.INT8, DType.INT8: DType.FLOAT16, DType.FLOAT16: DType.FLOAT32}
# What a layer's result has to stay above its noise. Ordinary weights give 21 dB in 4 bits, and 38
# in 8.
_LEAST_DB = {DType.INT4: 16.5, DType.INT8: 24.0, DType.FLOAT16: 30.0}
# Where nothing is known of the inputs, the estimate is the worst case.
_LEAST_EVENLY_WEIGHTED_DB = {DType.INT4: 13.0, DType.INT8: 18.0, DType.FLOAT16: 24.0}
_ROWS, _WEIGHT_ROWS = 12, 64
_DEEPEST = 12
_OTHERS_WITH_WEIGHTS = ops.Gather, ops.GatherNd, ops.EmbeddingLookup, ops.BatchMatMul, ops.Cell
_KEEP_CHANNELS = (
    ops.Relu, ops.LeakyRelu, ops.HardSwish, ops.Gelu, ops.Elu, ops.Pool, ops.Mean, ops.View,
    ops.Padder, ops.Resize,
)  # fmt: skip


def finer_precisions(
    model: Model, precisions: Mapping[Op, Precision], target: LiteRT
) -> dict[Op, Precision]:
    """For the ops with float activations whose weights round badly. The model gets a notice."""
    finer: dict[Op, Precision] = {}
    for op, asked in precisions.items():
        dtype = asked.weights
        if dtype is DType.INT4 and not takes_blocks(op):
            dtype = DType.INT8
        while not asked.is_integer and dtype in _FINER and _rounds_badly(op, dtype, asked, target):
            dtype = _FINER[dtype]
            finer[op] = asked._replace(weights=dtype, is_expanded=False)
    for dtype in _FINER.values():
        if names := dict.fromkeys(op.label for op, p in finer.items() if p.weights is dtype):
            message = f"the weights of {listing(names)} round badly, so they are stored as {dtype}"
            model.notes.append(Note("notice", message))
    return finer


def _rounds_badly(op: Op, dtype: DType, precision: Precision, target: LiteRT) -> bool:
    large = dict(float_constants(op, FEWEST_WEIGHTS))
    matrices = (x.constant.numpy() for x in large.values() if x.constant and x.rank == 2)
    if dtype is DType.INT4 and any(map(has_steps, matrices)):
        return False
    # Uneven channels are taken out of weights that get just one scale, but not out of a table.
    has_one_scale = (
        dtype is DType.INT8 and is_tied(op) and not precision.has_per_channel(op, target)
    )
    if has_one_scale and _loses_lines(large.values(), Rounding(dtype, per_channel=False)):
        return True
    if isinstance(op, ops.FullyConnected | ops.Conv2D | ops.TransposeConv):
        inputs = DType.FLOAT32 if precision.is_expanded or dtype.is_float else DType.INT8
        return 1 in large and _is_layer_noisy(op, Rounding(dtype, inputs))
    if not isinstance(op, _OTHERS_WITH_WEIGHTS):
        return False
    return _loses_lines(large.values(), Rounding(dtype, per_channel=table_of(op) is not None))


def _loses_lines(constants: Iterable[Value], rounding: Rounding) -> bool:
    arrays = (x.constant.numpy() for x in constants if x.constant and x.rank > 1)
    least = _LEAST_EVENLY_WEIGHTED_DB[rounding.weights]
    return any(evenly_weighted_db(array, rounding) < least for array in arrays)


def _is_layer_noisy(layer: ops.Affine, rounding: Rounding) -> bool:
    """A column of small weights is either unimportant, or meant for a channel of large inputs.

    The second is assumed, unless the ops ahead of the layer tell otherwise.
    """
    assert layer.weights.constant is not None
    weights = some_rows(layer.weights.constant.numpy(), _WEIGHT_ROWS)
    if not np.isfinite(weights).all():
        return False
    if _is_noisy_after_norm(layer.x, weights, rounding):
        return True
    power = np.square(weights).reshape(len(weights), -1, weights.shape[-1]).mean(1)
    # One loud output channel must not pass its own pattern off as that of all.
    columns = np.sqrt((power / np.maximum(power.sum(1, keepdims=True), 1e-300)).mean(0))
    live = columns > columns.max() * DEAD
    if not _is_noisy(weights, live / np.where(live, columns, 1), rounding):
        return False
    sizes = _channel_sizes(layer.x, _DEEPEST)
    return sizes is None or len(columns) % len(sizes) != 0 or _is_noisy(weights, sizes, rounding)


def _is_noisy_after_norm(x: Value, weights: Array, rounding: Rounding) -> bool:
    """A norm's scale and shift tell the input.

    What all results share counts as no signal. In a language model's logits, that is nearly all.
    """
    scale, shift = np.ones(1), np.zeros(1)
    while (linear := as_linear(x.producer)) is not None:
        x = linear.x
        shift = shift if linear.shift is None else shift + scale * linear.shift
        scale = scale if linear.scale is None else scale * linear.scale
    roots = (v.producer for v in x.producer.operands) if x.producer else ()
    if not any(isinstance(op, ops.Rsqrt | ops.Sqrt) for op in roots) or len(weights) < _WEIGHT_ROWS:
        return False
    if not all(a.size == 1 or a.size == a.shape[-1] == weights[0].size for a in (scale, shift)):
        return False
    matrix = weights.reshape(len(weights), -1)
    rows = _normal_rows(matrix) * scale.ravel() + shift.ravel()
    return _is_below_least(matrix.var(0) @ rows.var(0), rows, matrix, rounding)


def _is_noisy(weights: Array, sizes: Array, rounding: Rounding) -> bool:
    """For inputs whose channels have these sizes."""
    matrix = weights.reshape(len(weights), -1)
    rows = _normal_rows(matrix) * np.tile(sizes, matrix.shape[1] // len(sizes))
    signal = np.square(matrix).mean(0) @ np.square(rows).mean(0)
    return _is_below_least(signal, rows, matrix, rounding)


def _normal_rows(matrix: Array) -> Array:
    return _normal_rows_of_length(matrix.shape[1])


@lru_cache(maxsize=8)
def _normal_rows_of_length(length: int) -> Array:
    return np.random.default_rng(0).normal(size=(_ROWS, length))


def _is_below_least(signal: float, rows: Array, matrix: Array, rounding: Rounding) -> bool:
    return bool(rounding.noise(rows, matrix) > signal * 10 ** (-_LEAST_DB[rounding.weights] / 10))


def _channel_sizes(x: Value, depth: int) -> Array | None:
    """About how large each channel is beside the others, by the weights that make it."""
    if (op := x.producer) is None or not depth:
        return None
    if isinstance(op, ops.Affine):
        return _result_sizes(op, depth)
    if isinstance(op, ops.Logistic | ops.Softmax):
        return np.ones(1)
    if isinstance(op, ops.Tanh | ops.Relu6):  # they bound a loud channel, and pass a quiet one
        sizes = _channel_sizes(op.x, depth - 1)
        return np.ones(1) if sizes is None else np.minimum(sizes, 6 * np.median(sizes))
    if isinstance(op, _KEEP_CHANNELS):
        return _channel_sizes(op.data, depth - 1)
    if (linear := as_linear(op)) is not None:
        sizes = _channel_sizes(linear.x, depth - 1)
        if linear.scale is None or sizes is None:
            return sizes
        return _combined(np.multiply, sizes, np.abs(np.atleast_2d(linear.scale)))
    if isinstance(op, ops.Add | ops.Mul):  # a residual, or a gate
        first, second = (_channel_sizes(operand, depth // 2) for operand in op.operands)
        if first is None or second is None:
            return None
        return _combined(np.hypot if isinstance(op, ops.Add) else np.multiply, first, second[None])
    return None


def _combined(combine: np.ufunc, sizes: Array, others: Array) -> Array | None:
    others = others.reshape(-1, others.shape[-1]).max(0)
    return np.asarray(combine(sizes, others)) if len({len(sizes), len(others)} - {1}) < 2 else None


def _result_sizes(op: ops.Affine, depth: int) -> Array | None:
    if op.weights.dtype is not DType.FLOAT32 or (weights := op.weights.array) is None:
        return None
    by_output = np.moveaxis(weights, op.layout.output_axis, 0)
    lines = by_output.reshape(len(by_output), -1)
    sizes = np.sqrt(np.einsum("ij,ij->i", lines, lines, dtype=np.float64))
    if isinstance(op, ops.DepthwiseConv2D):
        # A batch norm makes the filter of a dead channel large.
        ahead = _channel_sizes(op.x, depth - 1)
        if ahead is not None and len(ahead) == len(sizes) and np.median(ahead) > 0:
            sizes = sizes * ahead / np.median(ahead)
    bound = op.activation.bounds[1]
    return np.asarray(sizes if bound is None else np.minimum(sizes, bound))
