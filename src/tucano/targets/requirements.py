"""The release that an op needs: for its version, and for features that no version number shows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

from tucano import ops
from tucano.ir import DType, Model, Op, Quantization, Value
from tucano.ops.foreign import FLEX_PREFIX
from tucano.ops.versions import is_hybrid, rank_of
from tucano.targets.releases import (
    FIRST_RELEASE,
    Release,
    builtin_name,
    first_release,
    format_release,
)

# The releases below are the first of 2.3, 2.7, 2.10, 2.13 and this one in which the feature works.
# Older ones refuse it, abort or give wrong numbers.
RECENT: Release = (2, 22, 0)
PER_CHANNEL_DENSE: Release = (2, 10, 0)
EXACT_INT32: Release = (2, 7, 0)


class Requirement(NamedTuple):
    """The first release that has something, and what messages call that."""

    release: Release
    feature: str


class _Feature(NamedTuple):
    name: str
    classes: tuple[type[Op], ...]
    release: Release
    in_use: Callable[[Any], object]


def _runs_on(*dtypes: DType) -> Callable[[Op], bool]:
    return lambda op: op.data.dtype in dtypes


def _broadcasts_above(op: Op, rank: int) -> bool:
    shapes_differ = len({x.type.shape for x in op.operands}) > 1
    return shapes_differ and max(map(rank_of, op.operands)) > rank


def _has_scale_per_channel(op: ops.FullyConnected) -> bool:
    quantization = op.weights.type.quantization
    if op.x.type.quantization is None or quantization is None:
        return False
    return not quantization.per_tensor


def _is_blockwise(op: Op) -> bool:
    return any(v.type.quantization and v.type.quantization.block_size for v in op.operands)


def has_short_bounds(op: ops.StridedSlice) -> bool:
    """Whether it has bounds for fewer axes than its operand has, or for an unknown number."""
    return op.x.type.shape is not None and op.begin.type.shape != (op.x.rank,)


def clamps_int32(op: Op) -> bool:
    """Whether it is int32 arithmetic that old kernels clamp, and so round, as a float32."""
    if not isinstance(op, ops.Arithmetic | ops.Pow) or op.x.dtype is not DType.INT32:
        return False
    if isinstance(op, ops.Pow):  # a single exponent that is broadcast goes to the kernel of MUL
        sizes = op.y.type.shape
        single = sizes is not None and all(n == 1 for n in sizes if isinstance(n, int))
        return single and op.x.type.static_shape != (1,) * op.y.rank
    # A file does not say which open sizes are equal, so any of them may broadcast.
    shape = op.x.type.static_shape
    return not (isinstance(op, ops.Add) and shape is not None and shape == op.y.type.static_shape)


def _broadcasts_beyond_old_kernels(op: Op) -> bool:
    """Whether it goes beyond the fifth axis that a few kernels gained with a version."""
    has_fifth_axis = isinstance(op, ops.Sub | ops.Div | ops.Extremum) and not op.is_quantized
    return _broadcasts_above(op, 5 if has_fifth_axis else 4)


_INT8, _INT16 = DType.INT8, DType.INT16
_V2_7: Release = (2, 7, 0)
_V2_10: Release = (2, 10, 0)
_V2_13: Release = (2, 13, 0)
_LSTM_GATE = Quantization(2.0**-12)
# A release that lacks a tensor type loads no file that has it, whichever op holds it.
_LATER_TYPES: dict[DType, Release] = {
    DType.UINT32: _V2_7,
    DType.UINT64: _V2_7,
    DType.COMPLEX128: _V2_7,
    DType.UINT16: _V2_10,
    DType.BFLOAT16: RECENT,
}
_FEATURES = [
    _Feature("broadcast at a high rank", (ops.Binary,), RECENT, _broadcasts_beyond_old_kernels),
    _Feature(
        "broadcast at a high rank", (ops.SelectV2,), RECENT, lambda op: _broadcasts_above(op, 4)
    ),
    _Feature("on int32 without rounding", (ops.Arithmetic, ops.Pow), EXACT_INT32, clamps_int32),
    _Feature(
        "with a scalar condition",
        (ops.Select,),
        _V2_7,
        lambda op: op.condition.type.shape == () != op.x.type.shape,
    ),
    _Feature("above rank 4", (ops.L2Normalization,), RECENT, lambda op: rank_of(op.x) > 4),
    _Feature(
        "on int16 above rank 4",
        (ops.Softmax,),
        RECENT,
        lambda op: op.x.dtype is _INT16 and rank_of(op.x) > 4,
    ),
    _Feature(
        "with a scale per channel", (ops.FullyConnected,), PER_CHANNEL_DENSE, _has_scale_per_channel
    ),
    _Feature(
        "on int16 with a scale per channel",
        (ops.FullyConnected,),
        RECENT,
        lambda op: op.x.dtype is _INT16 and _has_scale_per_channel(op),
    ),
    _Feature(
        "on int16 above rank 2",
        (ops.FullyConnected,),
        _V2_10,
        lambda op: op.x.dtype is _INT16 and op.keep_num_dims and rank_of(op.x) != 2,
    ),
    _Feature(
        "of int16 and int8",
        (ops.BatchMatMul,),
        _V2_13,
        lambda op: (op.x.dtype, op.y.dtype) == (_INT16, _INT8),
    ),
    _Feature(
        "with blockwise weights", (ops.FullyConnected, ops.EmbeddingLookup), RECENT, _is_blockwise
    ),
    _Feature("on several axes", (ops.Reverse,), RECENT, lambda op: op.axes.type.shape != (1,)),
    _Feature(
        "at an unchanged scale",
        (ops.Sum,),
        RECENT,
        lambda op: op.is_quantized and op.x.type.quantization == op.output.type.quantization,
    ),
    _Feature("on 8 bits", (ops.Sum,), _V2_13, lambda op: op.is_quantized and op.x.dtype.bits == 8),
    _Feature("on int8 or int16", (ops.Div,), RECENT, _runs_on(_INT8, _INT16)),
    _Feature("on int8 or int16", (ops.Neg,), RECENT, _runs_on(_INT8, _INT16)),
    _Feature(
        "on int16", (ops.Gelu, ops.Greater, ops.LessEqual, ops.Tile), RECENT, _runs_on(_INT16)
    ),
    _Feature("on uint8", (ops.Fill, ops.DynamicUpdateSlice), RECENT, _runs_on(DType.UINT8)),
    _Feature("on int32", (ops.ResizeNearestNeighbor,), RECENT, _runs_on(DType.INT32)),
    _Feature(
        "on bool",
        (ops.BatchShuffle, ops.BlockShuffle, ops.MirrorPad, ops.ResizeNearestNeighbor),
        RECENT,
        _runs_on(DType.BOOL),
    ),
    _Feature(
        "with int64 paddings",
        (ops.Pad, ops.PadV2),
        RECENT,
        lambda op: op.paddings.dtype is DType.INT64,
    ),
    _Feature("on int64", (ops.Split,), RECENT, _runs_on(DType.INT64)),
    _Feature("on bool", (ops.ScatterNd,), _V2_10, _runs_on(DType.BOOL)),
    _Feature("on bool", (ops.Concatenation,), _V2_7, _runs_on(DType.BOOL)),
    _Feature("above rank 4", (ops.BatchMatMul,), _V2_10, lambda op: rank_of(op.output) > 4),
    _Feature("on int8", (ops.Elu,), _V2_7, _runs_on(_INT8)),
    _Feature("on int8", (ops.SequenceLstm,), _V2_13, _runs_on(_INT8)),
    _Feature(
        "in time-major order with two results",
        (ops.BidirectionalSequenceRnn,),
        _V2_13,
        lambda op: op.time_major and not op.merge_outputs,
    ),
    _Feature(
        "in batch-major order with int8 weights",
        (ops.BidirectionalSequenceLstm,),
        _V2_10,
        lambda op: not op.time_major and is_hybrid(op.x, op.cell.weights[1]),
    ),
    _Feature("on int16", (ops.SequenceLstm, ops.Sum), RECENT, _runs_on(_INT16)),
    _Feature("on float16", (ops.Densify,), _V2_7, _runs_on(DType.FLOAT16)),
    _Feature("with fewer bounds than axes", (ops.StridedSlice,), _V2_7, has_short_bounds),
    _Feature(
        "with int4 weights and a scale per channel",
        (ops.FullyConnected,),
        RECENT,
        lambda op: op.weights.dtype is DType.INT4 and _has_scale_per_channel(op),
    ),
    _Feature(
        "on int16 with int4 weights",
        (ops.Conv2D,),
        RECENT,
        lambda op: op.weights.dtype is DType.INT4 and op.x.dtype is _INT16,
    ),
    _Feature(
        "with sparse integer weights",
        (ops.FullyConnected,),
        RECENT,
        lambda op: op.is_quantized and op.weights.is_sparse,
    ),
    _Feature("on int16", (ops.Add, ops.Sub), _V2_7, _runs_on(_INT16)),
    _Feature(
        "on int16 at any scale",
        (ops.Logistic, ops.Tanh),
        _V2_7,
        lambda op: op.x.dtype is _INT16 and op.x.type.quantization != _LSTM_GATE,
    ),
    _Feature("on int16", (ops.Cast,), _V2_7, lambda op: _INT16 in (op.x.dtype, op.out_data_type)),
    _Feature(
        "on int8 with half-pixel centres",
        (ops.ResizeBilinear,),
        _V2_7,
        lambda op: op.half_pixel_centers and op.x.dtype is _INT8,
    ),
]


@cache
def _features_of(cls: type) -> list[_Feature]:
    return [feature for feature in _FEATURES if issubclass(cls, feature.classes)]


@cache
def _version_requirement(name: str, version: int) -> Requirement:
    return Requirement(first_release(name, version) or RECENT, f"{name} version {version}")


def requirements(op: Op) -> Iterator[Requirement]:
    """All that a release needs for the op: its version, its features and its types."""
    if (name := builtin_name(op)) is None:
        return
    yield _version_requirement(name, op.version())
    cls: type = type(op)
    for feature in _features_of(cls):
        if feature.in_use(op):
            yield Requirement(feature.release, f"{name} {feature.name}")
    for value in (*op.inputs, *op.outputs):
        if value is not None and (dtype := value.type.dtype) in _LATER_TYPES:
            yield Requirement(_LATER_TYPES[dtype], f"{name} on {dtype}")


def edge_requirements(model: Model) -> Iterator[tuple[Requirement, Value]]:
    """What the types of unread inputs and constant outputs need, since no op speaks for them."""
    for graph in model.graphs():
        unread = [x for x in graph.inputs if set(x.users) <= {graph.end}]
        constants = [y for y in graph.outputs if y.constant is not None]
        for value in (*unread, *constants):
            if value.dtype in _LATER_TYPES:
                yield Requirement(_LATER_TYPES[value.dtype], f"a tensor of {value.dtype}"), value


def required_runtime(model: Model) -> tuple[str, str]:
    """The oldest release that is known to run the model, and the op that demands it."""
    needs = [need for op in model.ops() for need in requirements(op)]
    needs += (need for need, _ in edge_requirements(model))
    release, feature = max(needs, default=(FIRST_RELEASE, ""))
    return format_release(release), feature


def app_needs(model: Model) -> dict[str, list[str]]:
    """What an app needs besides a release, each with the kinds of op that need it."""
    found: dict[str, set[str]] = {}
    for op in model.ops():
        if entry := _app_need(op):
            need, name = entry
            found.setdefault(need, set()).add(name)
    return {need: sorted(names) for need, names in found.items()}


def _app_need(op: Op) -> tuple[str, str] | None:
    """What the op needs, and its name."""
    if isinstance(op, ops.Cell) and op.states:
        return "the Interpreter API", op.name  # CompiledModel refuses variable tensors
    if not isinstance(op, ops.TfOp | ops.CustomOp | ops.MediaPipeOp):
        return None
    if not isinstance(op, ops.MediaPipeOp) and op.is_flex:
        return "the Flex delegate", op.name.removeprefix(FLEX_PREFIX)
    return "a custom kernel", op.name
