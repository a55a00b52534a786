"""The nodes that `keras.ops` leaves in a Keras 3 model, by their classes.

Each function takes the builder, the call's arguments, and by keyword the node's configuration.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tucano.errors import UnsupportedError
from tucano.frontends.keras.architecture import Layer
from tucano.frontends.keras.calls import EXPORT_INSTEAD, Call, dtype_named
from tucano.frontends.keras.functions import arrays, maths
from tucano.frontends.keras.functions.images import grayscale, resize_image, rounded_to
from tucano.frontends.keras.functions.lattice import (
    OF_A_LIST,
    as_operand,
    operand_dtype,
    promoted_operands,
)
from tucano.frontends.keras.functions.promotion import (
    common_dtype,
    integers,
    promoted,
    real,
    tensor,
)
from tucano.frontends.keras.functions.windows import KERAS_OPS
from tucano.frontends.keras.layers.activations import ACTIVATIONS
from tucano.frontends.keras.layers.normalization import (
    along,
    axes_of,
    inverse_rms,
    l2_normalize,
    standardize,
)
from tucano.frontends.keras.registry import Recipe, words
from tucano.frontends.tensorflow.lower.registry import tf_op, tf_ops
from tucano.ir import DType, Value
from tucano.ops import Builder


def _pairs(text: str) -> dict[str, str]:
    """Of Keras's names and TensorFlow's, written `Keras=TensorFlow` where they differ."""
    return {pair.split("=")[0]: pair.split("=")[-1] for pair in text.split()}


_AS_THEY_ARE = _pairs(
    """Add=AddV2 Subtract=Sub Multiply=Mul Power=Pow Negative=Neg Sign
    Maximum Minimum Mod=FloorMod FloorDivide=FloorDiv Equal NotEqual Greater GreaterEqual Less
    LessEqual BitwiseAnd BitwiseOr BitwiseXor BitwiseInvert=Invert BitwiseNot=Invert Imag
    LeftShift RightShift BitwiseLeftShift=LeftShift BitwiseRightShift=RightShift
    Copy=Identity StopGradient=Identity"""
)
_ON_FLOATS = _pairs(
    """Divide=RealDiv TrueDivide=RealDiv DivideNoNan=DivNoNan Reciprocal Sqrt Rsqrt Exp Expm1 Log
    Log1p Sin Cos Tan Sinh Cosh Tanh Arcsin=Asin Arccos=Acos Arctan=Atan Arctan2=Atan2 Arcsinh=Asinh
    Arccosh=Acosh Arctanh=Atanh Erf Erfc Erfinv Lgamma Floor Ceil Isnan=IsNan Isinf=IsInf Fabs=Abs
    Isfinite=IsFinite Inv=MatrixInverse Det=MatrixDeterminant"""
)
_ON_TRUTHS = _pairs("LogicalAnd LogicalOr LogicalNot LogicalXor=NotEqual")
# These return their very input where they have nothing to do.
_HAND_ON = words(
    """Abs Absolute Array Cast Conj Conjugate ConvertToTensor Diff ExpandDims Moveaxis Real Round
    Swapaxes"""
)
_EXTREMES = _pairs("Max Amax=Max Min Amin=Min")
_DIVIDES_LIKE_NUMPY = (3, 16)


def _summable(b: Builder, x: Value, dtype: DType | None = None) -> Value:
    """Truths and narrow integers are summed as int32."""
    if dtype or x.dtype.is_float or x.dtype.bits >= 32:
        return b.cast(x, dtype or x.dtype)
    return b.cast(x, DType.UINT32 if x.dtype.kind == "u" else DType.INT32)


def _extreme(
    op: str, b: Builder, x: Value, axis: Any = None, keepdims: bool = False, initial: Any = None
) -> Value:
    y = maths.reduce(b, op, x, axis, keepdims)
    return y if initial is None else tf_op(b, f"{op}imum", *promoted(b, y, initial))


def _place(op: str, b: Builder, x: Value, axis: int | None = None, keepdims: bool = False) -> Value:
    rows, along = arrays.flattened_without(b, x, axis)
    y = tf_op(b, op, rows, b.constant(along), output_type=DType.INT32)
    return arrays.expand_dims(b, y, arrays.axis_list(x, axis)) if keepdims else y


def _running(op: str, b: Builder, x: Value, axis: int | None = None, dtype: Any = None) -> Value:
    x = b.cast(x, dtype or (DType.INT32 if x.dtype is DType.BOOL else x.dtype))
    x, axis = arrays.flattened_without(b, x, axis)
    return tf_op(b, op, x, b.constant(axis))


def _wrapped(b: Builder, x: Value, indices: Any, axis: int) -> Value:
    places = integers(b, indices)
    return b.select(places < 0, places + b.scalar(b.dim(x, axis)), places)


def _take(b: Builder, x: Any, indices: Any, axis: int | None = None) -> Value:
    x, axis = arrays.flattened_without(b, tensor(b, x), axis)
    return tf_op(b, "GatherV2", x, _wrapped(b, x, indices, axis), b.constant(axis))


def _take_along_axis(b: Builder, x: Value, indices: Any, axis: int | None = None) -> Value:
    x, axis = arrays.flattened_without(b, x, axis)
    places, x = (b.move_axis(y, axis, -1) for y in (_wrapped(b, x, indices, axis), x))
    outer = [p if q == 1 else q for p, q in zip(b.dims(places), b.dims(x), strict=True)][:-1]
    places, x = (b.broadcast_to(y, [*outer, b.dim(y, -1)]) for y in (places, x))
    last = x.rank - 1
    return b.move_axis(tf_op(b, "GatherV2", x, places, b.constant(last), batch_dims=last), -1, axis)


def _tile(b: Builder, x: Value, repeats: Any) -> Value:
    counts = np.ravel(repeats).tolist()
    x = b.expand_dims(x, *[0] * (len(counts) - x.rank))
    return b.tile(x, [1] * (x.rank - len(counts)) + counts)


def _swap_axes(b: Builder, x: Value, axis1: int, axis2: int) -> Value:
    order = list(range(x.rank))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return b.transpose(x, order)


def _move_axes(b: Builder, x: Value, source: Any, destination: Any) -> Value:
    marked = np.moveaxis(np.empty(range(x.rank), bool), source, destination)
    return b.transpose(x, marked.shape)


def _triangle(lower: bool, b: Builder, x: Value, k: int = 0) -> Value:
    above = b.range(b.dim(x, -1)) - b.range(b.dim(x, -2))[:, None]
    return b.select(above <= k if lower else above >= k, x, 0)


def _difference(b: Builder, x: Value, n: int = 1, axis: int = -1) -> Value:
    before = [slice(None)] * (axis % x.rank)
    for _ in range(n):
        x = x[*before, 1:] - x[*before, :-1]
    return x


def _floor_divide(b: Builder, *operands: Any) -> Value:
    """The floor of the true quotient, which the rounded one may be above: 1 // 0.1 is 9."""
    x, y = promoted(b, *operands)
    if not x.dtype.is_float or (x.dtype.bits >= 32 and (y.uniform or 0.5) % 1 == 0):
        return tf_op(b, "FloorDiv", x, y)
    dtype = x.dtype
    if dtype.bits < 32:
        x, y = (b.cast(operand, DType.FLOAT32) for operand in (x, y))
    whole = b.round((x - tf_op(b, "FloorMod", x, y)) / y)
    return b.cast(whole if y.uniform else b.select(b.equal(y, 0), x / y, whole), dtype)


def _round(b: Builder, x: Value, decimals: int = 0) -> Value:
    if x.dtype.is_integer and decimals >= 0:
        return x
    if not decimals:
        return tf_op(b, "Round", x)
    factor = 10.0 ** abs(decimals)
    y = (
        b.round(real(b, x) * factor) / factor
        if decimals > 0
        else b.round(real(b, x) / factor) * factor
    )
    return b.cast(y, x.dtype)


def _magnitude(b: Builder, x: Value) -> Value:
    return x if x.dtype.kind in "ub" else tf_op(b, "Abs", x)


def _of_complex(op: str, b: Builder, x: Value) -> Value:
    return tf_op(b, op, x) if x.dtype.is_complex else x


def _dot(b: Builder, x1: Any, x2: Any) -> Value:
    x, y = promoted(b, x1, x2)
    return maths.tensordot(b, x, y, [-1, max(y.rank - 2, 0)]) if x.rank and y.rank else x * y


def _normalize(b: Builder, x: Value, axis: Any = -1, order: int = 2, epsilon: Any = None) -> Value:
    least = 1e-7 if epsilon is None else epsilon
    if order == 2:
        return l2_normalize(b, real(b, x), axis, least**2)
    return real(b, x) / b.maximum(maths.norm(b, x, order, axis, True), least)


def _rms_norm(
    b: Builder, x: Value, scale: Any = None, axis: Any = -1, epsilon: Any = None
) -> Value:
    y = x * inverse_rms(b, x, axes_of(x, axis), 1e-7 if epsilon is None else epsilon)
    return y if scale is None else y * tensor(b, scale, x.dtype)


def _layer_norm(
    b: Builder,
    x: Value,
    gamma: Any = None,
    beta: Any = None,
    axis: Any = -1,
    epsilon: Any = None,
    rms_scaling: bool = False,
) -> Value:
    if rms_scaling:
        raise UnsupportedError("it has rms_scaling", "Use keras.ops.rms_normalization.")
    axes = axes_of(x, axis)
    y = standardize(b, x, axes, 1e-7 if epsilon is None else epsilon)
    y = y if gamma is None else y * along(b, tensor(b, gamma, x.dtype), x, axes)
    return y if beta is None else y + along(b, tensor(b, beta, x.dtype), x, axes)


def _one_hot(
    b: Builder, x: Value, num_classes: int, axis: int = -1, dtype: Any = None, sparse: bool = False
) -> Value:
    on, off = (b.constant(k, dtype or DType.FLOAT32) for k in (1, 0))
    return arrays.one_hot(b, x, num_classes, axis, on, off)


def _resize(b: Builder, images: Value, size: Any, fill_mode: str = "", **options: Any) -> Value:
    return rounded_to(b, resize_image(b, images, size, **options), images.dtype)


def _slice(b: Builder, inputs: Value, start_indices: Any, shape: Any) -> Value:
    return b.slice(inputs, integers(b, start_indices), integers(b, shape))


def _clip(b: Builder, x: Any, x_min: Any, x_max: Any) -> Value:
    return b.clip(x, *(tensor(b, bound, x.dtype) for bound in (x_min, x_max)))


def _filled(element: Any) -> Callable[..., Value]:
    return lambda b, x, dtype=None: b.full_like(x, element, dtype)


def _on(op: str, convert: Callable[..., list[Value]]) -> Callable[..., Value]:
    return lambda b, *xs, **named: tf_op(b, op, *convert(b, *xs, *named.values()))


def _floats(b: Builder, *xs: Any) -> list[Value]:
    return [tensor(b, x, common_dtype(*xs, 0.0)) for x in xs]


def _truths(b: Builder, *xs: Any) -> list[Value]:
    return [tensor(b, x, DType.BOOL) for x in xs]


_OPS: dict[str, Callable[..., Any]] = {
    **{name: _on(op, promoted) for name, op in _AS_THEY_ARE.items()},
    **{name: _on(op, _floats) for name, op in _ON_FLOATS.items()},
    **{name: _on(op, _truths) for name, op in _ON_TRUTHS.items()},
    **{name: partial(_extreme, op) for name, op in _EXTREMES.items()},
    **{name.title().replace("_", ""): build for name, build in ACTIVATIONS.items()},
    "ReLU": ACTIVATIONS["relu"],
    **dict.fromkeys(["Abs", "Absolute"], _magnitude),
    **dict.fromkeys(["Conj", "Conjugate"], partial(_of_complex, "Conj")),
    "Real": partial(_of_complex, "Real"),
    "Square": lambda b, x: tf_op(b, "Square", tensor(b, x, common_dtype(x, 0))),
    "Log2": lambda b, x: b.log(real(b, x)) / math.log(2),
    "Log10": lambda b, x: b.log(real(b, x)) / math.log(10),
    "Exp2": lambda b, x: b.pow(2, real(b, x)),
    "Round": _round,
    "Clip": _clip,
    "Cast": lambda b, x, dtype: tensor(b, x, dtype),
    "ConvertToTensor": lambda b, x, dtype=None, sparse=None, ragged=None: tensor(b, x, dtype),
    "Array": lambda b, x, dtype=None: tensor(b, x, dtype),
    "Where": lambda b, condition, x1, x2: arrays.where(b, condition, x1, x2),
    "Sum": lambda b, x, **how: maths.reduce(b, "Sum", _summable(b, x), **how),
    "Prod": lambda b, x, dtype=None, **how: maths.reduce(b, "Prod", _summable(b, x, dtype), **how),
    "Mean": lambda b, x, **how: maths.reduce(b, "Mean", real(b, x), **how),
    "Any": lambda b, x, **how: maths.reduce(b, "Any", *_truths(b, x), **how),
    "All": lambda b, x, **how: maths.reduce(b, "All", *_truths(b, x), **how),
    "CountNonzero": lambda b, x, axis: maths.reduce(b, "Sum", _summable(b, _truths(b, x)[0]), axis),
    "Var": maths.variance,
    "Std": maths.deviation,
    "Moments": lambda b, x, synchronized=False, **how: maths.moments(b, x, **how),
    "Logsumexp": maths.logsumexp,
    "Norm": lambda b, x, ord=None, **how: maths.norm(b, x, ord, **how),
    "Normalize": _normalize,
    "RMSNorm": _rms_norm,
    "LayerNorm": _layer_norm,
    "RGBToGrayscale": grayscale,
    "Hstack": lambda b, xs: arrays.concatenate(b, xs, min(tensor(b, xs[0]).rank - 1, 1)),
    "Argmax": partial(_place, "ArgMax"),
    "Argmin": partial(_place, "ArgMin"),
    "Cumsum": partial(_running, "Cumsum"),
    "Cumprod": partial(_running, "Cumprod"),
    "Diff": _difference,
    "Sort": lambda b, x, axis=-1: arrays.sort(b, x, axis)[0],
    "Argsort": lambda b, x, axis=-1: arrays.sort(b, x, axis)[1],
    "TopK": lambda b, x, k, sorted=True, is_stable=True: tf_ops(b, "TopKV2", x, b.constant(k)),
    "Matmul": lambda b, x1, x2: maths.matmul(b, x1, x2),
    "Dot": _dot,
    "Tensordot": lambda b, x1, x2, axes=2: maths.tensordot(b, x1, x2, axes),
    "Einsum": lambda b, *operands, subscripts: maths.einsum(b, subscripts, operands),
    "GetItem": arrays.get_item,
    "Reshape": lambda b, x, newshape: arrays.reshape(b, x, newshape),
    "Ravel": lambda b, x: b.reshape(x, [-1]),
    "Transpose": lambda b, x, axes=None: arrays.transpose(b, x, axes),
    "Swapaxes": _swap_axes,
    "Moveaxis": _move_axes,
    "Squeeze": arrays.squeeze,
    "ExpandDims": arrays.expand_dims,
    "Concatenate": arrays.concatenate,
    "Stack": arrays.stack,
    "Unstack": arrays.unstack,
    "Split": lambda b, x, indices_or_sections, axis: arrays.split_at(
        b, x, indices_or_sections, axis
    ),
    "Slice": _slice,
    "Repeat": arrays.repeat,
    "Tile": _tile,
    "BroadcastTo": lambda b, x, shape: b.broadcast_to(tensor(b, x), integers(b, shape)),
    "Pad": lambda b, x, constant_values=None, *, pad_width, mode: arrays.pad(
        b, x, pad_width, mode, constant_values
    ),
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
    "DepthToSpace": lambda b, x, block_size, data_format: _blocks(
        b, "DepthToSpace", x, block_size, data_format
    ),
    "SpaceToDepth": lambda b, x, block_size, data_format: _blocks(
        b, "SpaceToDepth", x, block_size, data_format
    ),
}


def _blocks(b: Builder, op: str, x: Value, block_size: int, data_format: str) -> Value:
    if data_format != "channels_last":
        raise UnsupportedError("its channels come first", EXPORT_INSTEAD)
    return tf_op(b, op, x, block_size=block_size)


def is_known_op(kind: str) -> bool:
    return kind in _OPS or kind in KERAS_OPS


def find_op(node: Layer) -> Recipe | None:
    return Recipe(_call_op, ignores=None, autocasts=False) if is_known_op(node.kind) else None


def _call_op(c: Call, *positional: Any, **named: Any) -> Any:
    kind, operands = c.layer.kind, list(positional)
    options = {k: v for k, v in c.layer.config.items() if k != "name"} | named
    saved = options.pop("dtype", None)
    # Some releases save every node with a dtype policy, which has no bearing on it.
    if isinstance(saved, dict):
        saved = saved["config"]["name"] if kind == "Cast" else None
    if saved:
        options["dtype"] = c.tracer.computed_as(saved)
    if any(isinstance(item, dict) for item in [*positional, *options.values()]):
        raise UnsupportedError("an argument is an object of the user's", EXPORT_INSTEAD)
    dtype = dtype_named(saved) if saved else None
    if places := promoted_operands(kind, len(operands)):
        dtype = operand_dtype(kind, [c.given["positional"][i] for i in places], c.version)
        cast = partial(tensor, c.b, dtype=c.tracer.computed_as(dtype.name))
        for i in places:
            x = operands[i]
            operands[i] = list(map(cast, x)) if kind in OF_A_LIST else cast(as_operand(kind, x))
    if kind in KERAS_OPS:
        results = KERAS_OPS[kind](c, *operands, **options)
    elif kind == "FloorDivide" and c.version >= _DIVIDES_LIKE_NUMPY:
        results = _floor_divide(c.b, *operands, *options.values())
    else:
        results = _OPS[kind](c.b, *operands, **options)
    return c.of_function(results, dtype, kind in _HAND_ON)
