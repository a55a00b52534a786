"""The nodes that `keras.ops` leaves in a Keras 3 model, by their classes.

Each function takes the builder, the call's arguments, and by keyword the node's configuration.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from tucano import ops
from tucano.errors import UnsupportedError
from tucano.frontends.keras.activations import ACTIVATIONS
from tucano.frontends.keras.annotations import EXPORT_INSTEAD, bind, call_checked, conformed
from tucano.frontends.keras.arguments import (
    Axes,
    Steps,
    axes_of,
    axis_list,
    counted,
    flattened_without,
)
from tucano.frontends.keras.calls import Call, dtype_named, policy_of
from tucano.frontends.keras.functions import arrays, maths
from tucano.frontends.keras.functions.windows import KERAS_OPS
from tucano.frontends.keras.lattice import OF_A_LIST, as_operand, operand_dtype, promoted_operands
from tucano.frontends.keras.layers.images import grayscale, resize_image, rounded_to
from tucano.frontends.keras.promotion import common_dtype, integers, promoted, real, tensor
from tucano.frontends.keras.registry import register_ops, words
from tucano.ir import DType, Op, Value
from tucano.ir.dims import normalize_axis
from tucano.lib import arithmetic, bitwise, elementary, linear_algebra, scans, special_functions
from tucano.lib.einsum import einsum
from tucano.lib.indexing import from_end
from tucano.lib.normalization import inverse_rms, l2_normalize, scale_and_shift, standardize
from tucano.ops import Builder

Function: TypeAlias = Callable[..., Value]


def _unary(kind: type[Op]) -> Function:
    return lambda b, x: b.add(kind.create([x], {}))


def _binary(kind: type[Op]) -> Function:
    return lambda b, x, y: b.add(kind.create([x, y], {}))


_AS_THEY_ARE: dict[str, Function] = {
    "Add": _binary(ops.Add),
    "Subtract": _binary(ops.Sub),
    "Multiply": _binary(ops.Mul),
    "Power": Builder.pow,
    "Negative": _unary(ops.Neg),
    "Sign": Builder.sign,
    "Maximum": Builder.maximum,
    "Minimum": Builder.minimum,
    "Mod": _binary(ops.FloorMod),
    "FloorDivide": _binary(ops.FloorDiv),
    "Equal": Builder.equal,
    "NotEqual": Builder.not_equal,
    "Greater": _binary(ops.Greater),
    "GreaterEqual": _binary(ops.GreaterEqual),
    "Less": _binary(ops.Less),
    "LessEqual": _binary(ops.LessEqual),
    "BitwiseAnd": bitwise.bitwise_and,
    "BitwiseOr": bitwise.bitwise_or,
    "BitwiseXor": bitwise.xor,
    "BitwiseInvert": bitwise.invert,
    "BitwiseNot": bitwise.invert,
    "LeftShift": bitwise.left_shift,
    "RightShift": _binary(ops.RightShift),
    "BitwiseLeftShift": bitwise.left_shift,
    "BitwiseRightShift": _binary(ops.RightShift),
    "Imag": _unary(ops.Imag),
    "Copy": lambda b, x: x,
    "StopGradient": lambda b, x: x,
}
_ON_FLOATS: dict[str, Function] = {
    "Divide": _binary(ops.Div),
    "TrueDivide": _binary(ops.Div),
    "DivideNoNan": arithmetic.div_no_nan,
    "Reciprocal": lambda b, x: 1 / x,
    "Sqrt": Builder.sqrt,
    "Rsqrt": Builder.rsqrt,
    "Exp": Builder.exp,
    "Expm1": elementary.expm1,
    "Log": Builder.log,
    "Log1p": elementary.log1p,
    "Sin": Builder.sin,
    "Cos": Builder.cos,
    "Tan": elementary.tan,
    "Sinh": elementary.sinh,
    "Cosh": elementary.cosh,
    "Tanh": Builder.tanh,
    "Arcsin": elementary.asin,
    "Arccos": elementary.acos,
    "Arctan": elementary.atan,
    "Arctan2": Builder.atan2,
    "Arcsinh": elementary.asinh,
    "Arccosh": elementary.acosh,
    "Arctanh": elementary.atanh,
    "Erf": _unary(ops.Erf),
    "Erfc": _unary(ops.Erfc),
    "Erfinv": special_functions.erfinv,
    "Lgamma": special_functions.lgamma,
    "Floor": Builder.floor,
    "Ceil": Builder.ceil,
    "Isnan": arithmetic.is_nan,
    "Isinf": arithmetic.is_inf,
    "Isfinite": arithmetic.is_finite_strictly,
    "Fabs": Builder.abs,
    "Inv": linear_algebra.inverse,
    "Det": linear_algebra.determinant,
}
_ON_TRUTHS: dict[str, Function] = {
    "LogicalAnd": _binary(ops.LogicalAnd),
    "LogicalOr": _binary(ops.LogicalOr),
    "LogicalNot": _unary(ops.LogicalNot),
    "LogicalXor": Builder.not_equal,
}
# These return their very input where they have nothing to do.
_HAND_ON = words(
    """Abs Absolute Array Cast Conj Conjugate ConvertToTensor Diff ExpandDims Moveaxis Real Round
    Swapaxes"""
)
_DIVIDES_LIKE_NUMPY = (3, 16)


def _summable(b: Builder, x: Value, dtype: DType | None = None) -> Value:
    """Truths and narrow integers are summed as int32."""
    if dtype or x.dtype.is_float or x.dtype.bits >= 32:
        return b.cast(x, dtype or x.dtype)
    return b.cast(x, DType.UINT32 if x.dtype.kind == "u" else DType.INT32)


def _extreme(
    reduction: maths.Reduction,
    combine: Function,
    b: Builder,
    x: Value,
    axis: Any = None,
    keepdims: bool = False,
    initial: Any = None,
) -> Value:
    y = maths.reduce(b, reduction, x, axis, keepdims)
    return y if initial is None else combine(b, *promoted(b, y, initial))


def _place(
    search: type[ops.ArgMax | ops.ArgMin],
    b: Builder,
    x: Value,
    axis: int | None = None,
    keepdims: bool = False,
) -> Value:
    rows, along = flattened_without(b, x, axis)
    y = b.add(search(rows, b.constant(along), DType.INT32))
    return arrays.expand_dims(b, y, axis_list(x, axis)) if keepdims else y


def _running(
    scan: Function, b: Builder, x: Value, axis: int | None = None, dtype: Any = None
) -> Value:
    x = b.cast(x, dtype or (DType.INT32 if x.dtype is DType.BOOL else x.dtype))
    x, axis = flattened_without(b, x, axis)
    return scan(b, x, axis)


def _wrapped(b: Builder, x: Value, indices: Any, axis: int) -> Value:
    return from_end(b, integers(b, indices), b.dim(x, axis))


def _take(b: Builder, x: Any, indices: Any, axis: int | None = None) -> Value:
    x, axis = flattened_without(b, tensor(b, x), axis)
    return b.gather(x, _wrapped(b, x, indices, axis), axis)


def _take_along_axis(b: Builder, x: Value, indices: Any, axis: int | None = None) -> Value:
    x, axis = flattened_without(b, x, axis)
    places, x = (b.move_axis(y, axis, -1) for y in (_wrapped(b, x, indices, axis), x))
    outer = [p if q == 1 else q for p, q in zip(b.dims(places), b.dims(x), strict=True)][:-1]
    places, x = (b.broadcast_to(y, [*outer, b.dim(y, -1)]) for y in (places, x))
    last = x.rank - 1
    return b.move_axis(b.gather(x, places, last, batch_dims=last), -1, axis)


def _tile(b: Builder, x: Value, repeats: Steps) -> Value:
    counts = np.ravel(repeats).tolist()
    x = b.expand_dims(x, *[0] * (len(counts) - x.rank))
    return b.tile(x, [1] * (x.rank - len(counts)) + counts)


def _swap_axes(b: Builder, x: Value, axis1: int, axis2: int) -> Value:
    order = list(range(x.rank))
    axis1, axis2 = normalize_axis(axis1, x.rank), normalize_axis(axis2, x.rank)
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return b.transpose(x, order)


def _move_axes(b: Builder, x: Value, source: Steps, destination: Steps) -> Value:
    moved, places = (
        [normalize_axis(a, x.rank) for a in axis_list(x, axes)] for axes in (source, destination)
    )
    order = [axis for axis in range(x.rank) if axis not in moved]
    for place, axis in sorted(zip(counted("destinations", places, len(moved)), moved, strict=True)):
        order.insert(place, axis)
    return b.transpose(x, order)


def _triangle(lower: bool, b: Builder, x: Value, k: int = 0) -> Value:
    above = b.range(b.dim(x, -1)) - b.range(b.dim(x, -2))[:, None]
    return b.select(above <= k if lower else above >= k, x, 0)


def _difference(b: Builder, x: Value, n: int = 1, axis: int = -1) -> Value:
    before = [slice(None)] * normalize_axis(axis, x.rank)
    for _ in range(n):
        x = x[*before, 1:] - x[*before, :-1]
    return x


def _floor_divide(b: Builder, *operands: Any) -> Value:
    """The floor of the true quotient, which the rounded one may be above: 1 // 0.1 is 9."""
    x, y = promoted(b, *counted("operands", operands, 2))
    if not x.dtype.is_float or (x.dtype.bits >= 32 and (y.uniform or 0.5) % 1 == 0):
        return x // y
    dtype = x.dtype
    if dtype.bits < 32:
        x, y = (b.cast(operand, DType.FLOAT32) for operand in (x, y))
    whole = b.round((x - x % y) / y)
    return b.cast(whole if y.uniform else b.select(b.equal(y, 0), x / y, whole), dtype)


def _round(b: Builder, x: Value, decimals: int = 0) -> Value:
    if x.dtype.is_integer and decimals >= 0:
        return x
    if not decimals:
        return b.round(x)
    factor = 10.0 ** abs(decimals)
    y = (
        b.round(real(b, x) * factor) / factor
        if decimals > 0
        else b.round(real(b, x) / factor) * factor
    )
    return b.cast(y, x.dtype)


def _magnitude(b: Builder, x: Value) -> Value:
    return x if x.dtype.kind in "ub" else b.abs(x)


def _dot(b: Builder, x1: Any, x2: Any) -> Value:
    x, y = promoted(b, x1, x2)
    return maths.tensordot(b, x, y, [-1, max(y.rank - 2, 0)]) if x.rank and y.rank else x * y


def _normalize(
    b: Builder, x: Value, axis: Any = -1, order: float = 2, epsilon: float | None = None
) -> Value:
    least = 1e-7 if epsilon is None else epsilon
    if order == 2:
        return l2_normalize(b, real(b, x), axes_of(x, axis), least**2)
    return real(b, x) / b.maximum(maths.norm(b, x, order, axis, True), least)


def _rms_norm(
    b: Builder, x: Value, scale: Any = None, axis: Any = -1, epsilon: float | None = None
) -> Value:
    y = x * inverse_rms(b, x, axes_of(x, axis), 1e-7 if epsilon is None else epsilon)
    return y if scale is None else y * tensor(b, scale, x.dtype)


def _layer_norm(
    b: Builder,
    x: Value,
    gamma: Any = None,
    beta: Any = None,
    axis: Any = -1,
    epsilon: float | None = None,
    rms_scaling: bool = False,
) -> Value:
    if rms_scaling:
        raise UnsupportedError("it has rms_scaling", "Use keras.ops.rms_normalization.")
    axes = axes_of(x, axis)
    y = standardize(b, x, axes, 1e-7 if epsilon is None else epsilon)
    scale, offset = (None if w is None else tensor(b, w, x.dtype) for w in (gamma, beta))
    return scale_and_shift(b, y, axes, scale, offset)


def _one_hot(
    b: Builder, x: Value, num_classes: int, axis: int = -1, dtype: Any = None, sparse: bool = False
) -> Value:
    on, off = (b.constant(k, dtype or DType.FLOAT32) for k in (1, 0))
    return arrays.one_hot(b, x, num_classes, axis, on, off)


def _resize(b: Builder, images: Value, size: Any, fill_mode: str = "", **options: Any) -> Value:
    return rounded_to(b, call_checked(resize_image, b, images, size, **options), images.dtype)


def _slice(b: Builder, inputs: Value, start_indices: Any, shape: Any) -> Value:
    return b.slice(inputs, integers(b, start_indices), integers(b, shape))


def _clip(b: Builder, x: Value, x_min: Any, x_max: Any) -> Value:
    return b.clip(x, *(tensor(b, bound, x.dtype) for bound in (x_min, x_max)))


def _filled(element: Any) -> Function:
    return lambda b, x, dtype=None: b.full_like(x, element, dtype)


def _on(build: Function, convert: Callable[..., list[Value]]) -> Function:
    def on_converted(b: Builder, *xs: Any, **named: Any) -> Value:
        operands = convert(b, *xs, *named.values())
        bind(inspect.signature(build), [b, *operands], {})
        return build(b, *operands)

    return on_converted


def _floats(b: Builder, *xs: Any) -> list[Value]:
    return [tensor(b, x, common_dtype(*xs, 0.0)) for x in xs]


def _truths(b: Builder, *xs: Any) -> list[Value]:
    return [_truth(b, x) for x in xs]


def _truth(b: Builder, x: Any) -> Value:
    return tensor(b, x, DType.BOOL)


def _reduce(
    reduction: maths.Reduction,
    convert: Function,
    b: Builder,
    x: Value,
    axis: Any = None,
    keepdims: bool = False,
) -> Value:
    return maths.reduce(b, reduction, convert(b, x), axis, keepdims)


def _norm(
    b: Builder, x: Value, ord: maths.Order = None, axis: Axes = None, keepdims: bool = False
) -> Value:
    return maths.norm(b, x, ord, axis, keepdims)


def _hstack(b: Builder, xs: list[Any]) -> Value:
    are_vectors = all(tensor(b, x).rank == 1 for x in xs[:1])
    return arrays.concatenate(b, xs, 0 if are_vectors else 1)


def _sort(which: int, b: Builder, x: Value, axis: int | None = -1) -> Value:
    return arrays.sort(b, x, axis)[which]


def _top_k(
    b: Builder, x: Value, k: int, sorted: bool = True, is_stable: bool = True
) -> list[Value]:
    return b.add_all(ops.TopK(x, b.constant(k)))


def _einsum(b: Builder, *operands: Any, subscripts: str) -> Value:
    return einsum(b, subscripts, promoted(b, *operands))


def _pad(b: Builder, x: Value, constant_values: Any = None, *, pad_width: Any, mode: str) -> Value:
    return arrays.pad(b, x, pad_width, mode, constant_values)


def _blocks(
    kind: type[ops.DepthToSpace | ops.SpaceToDepth],
    b: Builder,
    x: Value,
    block_size: int,
    data_format: str,
) -> Value:
    if data_format != "channels_last":
        raise UnsupportedError("its channels come first", EXPORT_INSTEAD)
    return b.add(kind(x, block_size))


_OPS: dict[str, Callable[..., Any]] = {
    **{name: _on(build, promoted) for name, build in _AS_THEY_ARE.items()},
    **{name: _on(build, _floats) for name, build in _ON_FLOATS.items()},
    **{name: _on(build, _truths) for name, build in _ON_TRUTHS.items()},
    **dict.fromkeys(["Max", "Amax"], partial(_extreme, Builder.max, Builder.maximum)),
    **dict.fromkeys(["Min", "Amin"], partial(_extreme, Builder.min, Builder.minimum)),
    **{name.title().replace("_", ""): build for name, build in ACTIVATIONS.items()},
    "ReLU": ACTIVATIONS["relu"],
    **dict.fromkeys(["Abs", "Absolute"], _magnitude),
    **dict.fromkeys(["Conj", "Conjugate"], arithmetic.conjugate),
    "Real": lambda b, x: b.add(ops.Real(x)) if x.dtype.is_complex else x,
    "Square": lambda b, x: b.square(tensor(b, x, common_dtype(x, 0))),
    "Log2": lambda b, x: b.log(real(b, x)) / math.log(2),
    "Log10": lambda b, x: b.log(real(b, x)) / math.log(10),
    "Exp2": lambda b, x: b.pow(2, real(b, x)),
    "Round": _round,
    "Clip": _clip,
    "Cast": lambda b, data, dtype: tensor(b, data, dtype),
    "ConvertToTensor": lambda b, data, dtype=None, sparse=None, ragged=None: tensor(b, data, dtype),
    "Array": lambda b, data, dtype=None: tensor(b, data, dtype),
    "Where": lambda b, condition, x1, x2: arrays.where(b, condition, x1, x2),
    "Sum": partial(_reduce, Builder.sum, _summable),
    "Prod": lambda b, x, axis=None, keepdims=False, dtype=None: maths.reduce(
        b, Builder.prod, _summable(b, x, dtype), axis, keepdims
    ),
    "Mean": partial(_reduce, Builder.mean, real),
    "Any": partial(_reduce, Builder.any, _truth),
    "All": partial(_reduce, Builder.all, _truth),
    "CountNonzero": lambda b, x, axis: maths.reduce(
        b, Builder.sum, _summable(b, _truth(b, x)), axis
    ),
    "Var": maths.variance,
    "Std": maths.deviation,
    "Moments": lambda b, x, axes, keepdims=False, synchronized=False: maths.moments(
        b, x, axes, keepdims
    ),
    "Logsumexp": maths.logsumexp,
    "Norm": _norm,
    "Normalize": _normalize,
    "RMSNorm": _rms_norm,
    "LayerNorm": _layer_norm,
    "RGBToGrayscale": grayscale,
    "Hstack": _hstack,
    "Argmax": partial(_place, ops.ArgMax),
    "Argmin": partial(_place, ops.ArgMin),
    "Cumsum": partial(_running, scans.cumsum),
    "Cumprod": partial(_running, scans.cumprod),
    "Diff": _difference,
    "Sort": partial(_sort, 0),
    "Argsort": partial(_sort, 1),
    "TopK": _top_k,
    "Matmul": lambda b, x1, x2: maths.matmul(b, x1, x2),
    "Dot": _dot,
    "Tensordot": lambda b, x1, x2, axes=2: maths.tensordot(b, x1, x2, axes),
    "Einsum": _einsum,
    "GetItem": arrays.get_item,
    "Reshape": lambda b, x, newshape: arrays.reshape(b, x, newshape),
    "Ravel": lambda b, x: b.reshape(x, [-1]),
    "Transpose": arrays.transpose,
    "Swapaxes": _swap_axes,
    "Moveaxis": _move_axes,
    "Squeeze": arrays.squeeze,
    "ExpandDims": arrays.expand_dims,
    "Concatenate": arrays.concatenate,
    "Stack": arrays.stack,
    "Unstack": arrays.unstack,
    "Split": arrays.split_at,
    "Slice": _slice,
    "Repeat": arrays.repeat,
    "Tile": _tile,
    "BroadcastTo": lambda b, data, shape: b.broadcast_to(tensor(b, data), integers(b, shape)),
    "Pad": _pad,
    "Roll": arrays.roll,
    "Flip": lambda b, x, axis=None: b.reverse(x, *axes_of(x, axis)),
    "Take": _take,
    "TakeAlongAxis": _take_along_axis,
    "Tril": partial(_triangle, True),
    "Triu": partial(_triangle, False),
    "OneHot": _one_hot,
    "ZerosLike": _filled(0),
    "OnesLike": _filled(1),
    "FullLike": lambda b, x, fill_value, dtype=None: b.fill(
        b.shape_of(x), tensor(b, fill_value, dtype or x.dtype)
    ),
    "Resize": _resize,
    "DepthToSpace": partial(_blocks, ops.DepthToSpace),
    "SpaceToDepth": partial(_blocks, ops.SpaceToDepth),
}


def _call_op(c: Call, *positional: Any, **named: Any) -> Any:
    kind = c.layer.kind
    options = {k: v for k, v in c.layer.config.items() if k != "name"} | named
    saved = options.pop("dtype", None)
    # Some releases save every node with a dtype policy, which has no bearing on it.
    if isinstance(saved, dict):
        saved = policy_of(c.layer) if kind == "Cast" else None
    results, dtype = apply_op(c, kind, positional, c.given.get("positional", ()), options, saved)
    return c.of_function(results, dtype, kind in _HAND_ON)


def apply_op(
    c: Call,
    kind: str,
    positional: Sequence[Any],
    typed: Sequence[Any],
    named: Mapping[str, Any],
    saved: Any,
) -> tuple[Any, DType | None]:
    """The results of a node of this class, and the dtype of its floats if the operands do not tell.

    `typed` has the same operands with each tensor as a `Masked`. `saved` names its `dtype` option.
    """
    operands = list(positional)
    options = {**named, "dtype": c.tracer.computed_as(saved)} if saved else named
    if any(isinstance(item, dict) for item in [*operands, *options.values()]):
        raise UnsupportedError("an argument is an object of the user's", EXPORT_INSTEAD)
    dtype = dtype_named(saved) if saved else None
    if places := promoted_operands(kind, len(operands)):
        if kind in OF_A_LIST:
            conformed("inputs", operands[0], list)
        dtype = operand_dtype(kind, [typed[i] for i in places], c.version)
        cast = partial(tensor, c.b, dtype=c.tracer.computed_as(dtype.name))
        for i in places:
            x = operands[i]
            operands[i] = list(map(cast, x)) if kind in OF_A_LIST else cast(as_operand(kind, x))
    if kind in KERAS_OPS:
        return call_checked(KERAS_OPS[kind], c, *operands, **options), dtype
    if kind == "FloorDivide" and c.version >= _DIVIDES_LIKE_NUMPY:
        return _floor_divide(c.b, *operands, *options.values()), dtype
    return call_checked(_OPS[kind], c.b, *operands, **options), dtype


register_ops([*_OPS, *KERAS_OPS], _call_op)
