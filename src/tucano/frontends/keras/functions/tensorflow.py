"""TensorFlow's Python functions, by the names under which a Keras 2 model calls them.

The first argument comes by position, and the others under TensorFlow's own names.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from tucano.errors import UnsupportedError
from tucano.formats.tensorflow.op_defs import find_op_def
from tucano.frontends.keras import activations
from tucano.frontends.keras.annotations import EXPORT_INSTEAD, call_checked, conformed, misfit
from tucano.frontends.keras.arguments import axes_of
from tucano.frontends.keras.calls import Call
from tucano.frontends.keras.functions import arrays, maths
from tucano.frontends.keras.functions.tensorflow_windows import TF_FUNCTIONS
from tucano.frontends.keras.lattice import quotient_dtype
from tucano.frontends.keras.layers.images import grayscale, resize
from tucano.frontends.keras.promotion import common_dtype, integers, promoted, tensor
from tucano.frontends.keras.registry import words
from tucano.frontends.tensorflow.lower.registry import tf_op, tf_ops
from tucano.ir import DType, Value
from tucano.lib.activations import log_sigmoid, silu
from tucano.lib.arithmetic import add_n, conjugate, round_to_even
from tucano.lib.normalization import l2_normalize
from tucano.lib.sizes import as_size, as_sizes, product
from tucano.ops import Builder

# Where a function is not named as its op is.
_RENAMED = {
    "add": "AddV2",
    "subtract": "Sub",
    "multiply": "Mul",
    "multiply_no_nan": "MulNoNan",
    "divide_no_nan": "DivNoNan",
    "realdiv": "RealDiv",
    "floordiv": "FloorDiv",
    "floor_div": "FloorDiv",
    "floormod": "FloorMod",
    "mod": "FloorMod",
    "negative": "Neg",
    "log1p": "Log1p",
    "logical_xor": "NotEqual",
    "eq": "Equal",
    "ne": "NotEqual",
    "inv": "MatrixInverse",
    "det": "MatrixDeterminant",
    "band_part": "MatrixBandPart",
    "reverse": "ReverseV2",
    "local_response_normalization": "LRN",
    "rgb_to_hsv": "RGBToHSV",
    "hsv_to_rgb": "HSVToRGB",
    "tensor_scatter_nd_add": "TensorScatterAdd",
    "tensor_scatter_nd_update": "TensorScatterUpdate",
}
# The functions that do no more than their op, and take its inputs and attributes in its order.
_PLAIN = words(
    """acos acosh asin asinh atan atan2 atanh bitwise_and bitwise_or bitwise_xor broadcast_to
    ceil complex cos cosh cumprod cumsum depth_to_space digamma elu equal erf erfc exp
    expm1 floor greater greater_equal identity imag is_finite is_inf is_nan left_shift less
    less_equal lgamma log logical_and logical_not logical_or maximum minimum not_equal pow
    reciprocal relu relu6 right_shift rint rsqrt selu sigmoid sign sin sinh slice
    softplus softsign space_to_depth sqrt square squared_difference stop_gradient tan tanh
    tile xdivy xlogy leaky_relu scatter_nd fake_quant_with_min_max_args"""
)
_DTYPE_ARGUMENTS = ("dtype", "out_type", "output_type", "index_type")
_NUMBERS = {"int": int, "float": float}
_REDUCTIONS = {
    "reduce_sum": Builder.sum,
    "reduce_mean": Builder.mean,
    "reduce_prod": Builder.prod,
    "reduce_max": Builder.max,
    "reduce_min": Builder.min,
    "reduce_any": Builder.any,
    "reduce_all": Builder.all,
}


def _as_op(op: str, b: Builder, *positional: Any, **named: Any) -> list[Value]:
    """Arguments that are no attributes are the op's inputs. Literals take the inputs' types."""
    op_def = find_op_def(op)
    assert op_def is not None
    attributes = {k: named.pop(k) for k in list(named) if k in op_def.attributes}
    rest = [argument.name for argument in op_def.inputs[len(positional) :]]
    # Python's name for an input may not be the op's, which is harmless if it is the only one.
    strays = [named.pop(name) for name in list(named) if name not in rest]
    if len(strays) > 1 or len(positional) + len(strays) + len(named) != len(op_def.inputs):
        raise misfit(f"its arguments are not those of {op}")
    given = [*positional, *(named[name] if name in named else strays[0] for name in rest)]
    alike: dict[str, list[Any]] = {}
    for argument, x in zip(op_def.inputs, given, strict=True):
        alike.setdefault(argument.type_attr, []).append(x)
    inputs: list[Any] = []
    for argument, x in zip(op_def.inputs, given, strict=True):
        dtype = argument.dtype or common_dtype(*alike[argument.type_attr])
        inputs.append(tensor(b, x, dtype))
    stated = {
        name: conformed(name, value, _NUMBERS.get(op_def.attributes[name].kind, Any))
        for name, value in attributes.items()
        if value is not None
    }
    return tf_ops(b, op, *inputs, **stated)


def _reduce(
    reduction: maths.Reduction, b: Builder, x: Any, axis: Any = None, keepdims: Any = False
) -> Value:
    return maths.reduce(b, reduction, tensor(b, x), axis, keepdims)


def _abs(b: Builder, x: Value) -> Value:
    if not x.dtype.is_complex:
        return tf_op(b, "Abs", x)
    part = DType.FLOAT32 if x.dtype is DType.COMPLEX64 else DType.FLOAT64
    return tf_op(b, "ComplexAbs", x, Tout=part)


def _divide(b: Builder, x: Any, y: Any) -> Value:
    x, y = promoted(b, x, y)
    dtype = quotient_dtype(x.dtype)
    return tf_op(b, "RealDiv", b.cast(x, dtype), b.cast(y, dtype))


def _matmul(b: Builder, x: Any, y: Any, **flags: Any) -> Value:
    adjoint = [flags.get(f"transpose_{side}") or flags.get(f"adjoint_{side}") for side in "ab"]
    product = maths.matmul(b, x, y, *map(bool, adjoint))
    return b.cast(product, flags.get("output_type") or product.dtype)


def _place(op: str, b: Builder, x: Value, axis: Any = None, output_type: Any = None) -> Value:
    return tf_op(b, op, x, integers(b, axis or 0), output_type=output_type or DType.INT64)


def _gather(
    b: Builder,
    x: Any,
    indices: Any,
    axis: Any = None,
    batch_dims: int = 0,
    validate_indices: Any = None,
) -> Value:
    along = integers(b, batch_dims if axis is None else axis)
    return tf_op(b, "GatherV2", tensor(b, x), tensor(b, indices), along, batch_dims=batch_dims)


def _gather_nd(b: Builder, x: Any, indices: Any, batch_dims: int = 0, **_: Any) -> Value:
    if batch_dims:
        raise UnsupportedError("it calls tf.gather_nd with batch_dims", EXPORT_INSTEAD)
    return tf_op(b, "GatherNd", tensor(b, x), tensor(b, indices))


def _one_hot(
    b: Builder,
    indices: Value,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: DType | None = None,
) -> Value:
    given = [x for x in (on_value, off_value) if x is not None]
    dtype = dtype or common_dtype(*given or [0.0])
    on, off = (tensor(b, k if x is None else x, dtype) for x, k in ((on_value, 1), (off_value, 0)))
    return arrays.one_hot(b, indices, depth, -1 if axis is None else axis, on, off)


def _where(b: Builder, condition: Any, x: Any = None, y: Any = None) -> Value:
    if x is None:
        return tf_op(b, "Where", tensor(b, condition))
    return arrays.where(b, condition, x, y)


def _resize(
    b: Builder,
    images: Value,
    size: Any,
    method: str = "bilinear",
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
) -> Value:
    if preserve_aspect_ratio:
        raise UnsupportedError("it resizes with preserve_aspect_ratio", EXPORT_INSTEAD)
    return resize(b, images, as_sizes(b, integers(b, size)), method, antialias)


def _range(b: Builder, start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None) -> Value:
    bounds = promoted(b, *((0, start) if limit is None else (start, limit)), delta)
    return tf_op(b, "Range", *(b.cast(x, dtype or x.dtype) for x in bounds))


def _filled(element: int, b: Builder, shape: Any, dtype: Any = None, layout: Any = None) -> Value:
    return b.fill(b.reshape(integers(b, shape), [-1]), element, dtype or DType.FLOAT32)


def _like(element: int, b: Builder, x: Value, dtype: Any = None, **_: Any) -> Value:
    return b.full_like(x, element, dtype)


def _sort(which: int, b: Builder, x: Value, axis: int = -1, direction: str = "", **_: Any) -> Value:
    return arrays.sort(b, x, axis, direction == "DESCENDING")[which]


def _norm(
    b: Builder, x: Any, ord: maths.Order = None, axis: Any = None, keepdims: Any = None
) -> Value:
    if axis is None and not keepdims:
        x = b.reshape(tensor(b, x), [-1])
    return maths.norm(b, x, ord, axis, keepdims)


def _l2_normalize(
    b: Builder, x: Value, axis: Any = None, epsilon: float | Value = 1e-12, dim: Any = None
) -> Value:
    return l2_normalize(b, x, axes_of(x, dim if axis is None else axis), epsilon)


def _softmax(log: bool, b: Builder, x: Value, axis: int | None = None) -> Value:
    return activations.softmax(b, x, -1 if axis is None else axis, log=log)


def _sequence_mask(b: Builder, lengths: Any, maxlen: Any = None, dtype: Any = None) -> Value:
    lengths = integers(b, lengths)
    longest = b.maximum(b.max(lengths), 0) if maxlen is None else integers(b, maxlen)
    return b.cast(b.range(as_size(b, longest)) < lengths[..., None], dtype or DType.BOOL)


def _bias_add(b: Builder, x: Any, bias: Any, data_format: str | None = None) -> list[Value]:
    layout = "NCHW" if (data_format or "").startswith("NC") else "NHWC"
    return _as_op("BiasAdd", b, x, bias, data_format=layout)


def _add_n(b: Builder, xs: list[Any]) -> Value:
    return add_n(b, promoted(b, *xs))


def _running(
    op: str, b: Builder, x: Value, axis: Any = 0, exclusive: bool = False, reverse: bool = False
) -> Value:
    return tf_op(b, op, x, integers(b, axis), exclusive=bool(exclusive), reverse=bool(reverse))


def _split(
    b: Builder, x: Value, num_or_size_splits: Any, axis: int = 0, num: Any = None
) -> list[Value]:
    return arrays.split(b, x, num_or_size_splits, axis)


def _pad(
    b: Builder, x: Value, paddings: Any, mode: str = "CONSTANT", constant_values: Any = 0
) -> Value:
    return arrays.pad(b, x, paddings, mode, constant_values)


def _transpose(
    b: Builder, x: Value, perm: Sequence[int] | None = None, conjugate: bool = False
) -> Value:
    return arrays.transpose(b, tf_op(b, "Conj", x) if conjugate and x.dtype.is_complex else x, perm)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: partial(_reduce, reduction) for name, reduction in _REDUCTIONS.items()},
    "reduce_variance": maths.variance,
    "reduce_std": maths.deviation,
    "reduce_logsumexp": maths.logsumexp,
    "moments": lambda b, x, axes, shift=None, keepdims=False: maths.moments(b, x, axes, keepdims),
    "abs": _abs,
    "round": round_to_even,
    "conj": conjugate,
    "real": lambda b, x: _as_op("Real", b, x) if x.dtype.is_complex else x,
    "norm": _norm,
    "l2_normalize": _l2_normalize,
    "truediv": _divide,
    "divide": _divide,
    "add_n": _add_n,
    "bias_add": _bias_add,
    "matmul": lambda builder, a, b, **flags: _matmul(builder, a, b, **flags),
    "tensordot": lambda builder, a, b, axes: maths.tensordot(builder, a, b, axes),
    "clip_by_value": lambda b, t, clip_value_min, clip_value_max: b.clip(
        *promoted(b, t, clip_value_min, clip_value_max)
    ),
    "argmax": partial(_place, "ArgMax"),
    "argmin": partial(_place, "ArgMin"),
    "top_k": lambda b, x, k=1, sorted=True, index_type=DType.INT32: tf_ops(
        b, "TopKV2", x, integers(b, k), index_type=index_type
    ),
    "sort": partial(_sort, 0),
    "argsort": partial(_sort, 1),
    "cumsum": partial(_running, "Cumsum"),
    "cumprod": partial(_running, "Cumprod"),
    "softmax": partial(_softmax, False),
    "log_softmax": partial(_softmax, True),
    "log_sigmoid": log_sigmoid,
    "gelu": activations.gelu,
    "silu": silu,
    "swish": silu,
    "cast": lambda b, data, dtype: tensor(b, data, dtype),
    "convert_to_tensor": lambda b, data, dtype=None, dtype_hint=None: tensor(b, data, dtype),
    "ensure_shape": lambda b, x, shape: x,
    "shape": lambda b, x, out_type=None: b.cast(b.shape_of(x), out_type or DType.INT32),
    "size": lambda b, x, out_type=None: tf_op(b, "Size", x, out_type=out_type or DType.INT32),
    "rank": lambda b, x: b.constant(x.rank),
    "getitem": lambda b, x, slice_spec, var=None: arrays.get_item(b, x, slice_spec),
    "reshape": arrays.reshape,
    "transpose": _transpose,
    "squeeze": lambda b, x, axis=None, squeeze_dims=None: arrays.squeeze(
        b, x, squeeze_dims if axis is None else axis
    ),
    "expand_dims": arrays.expand_dims,
    "concat": arrays.concatenate,
    "stack": arrays.stack,
    "unstack": arrays.unstack,
    "split": _split,
    "repeat": arrays.repeat,
    "pad": _pad,
    "roll": arrays.roll,
    "gather": _gather,
    "gather_nd": _gather_nd,
    "one_hot": _one_hot,
    "where": _where,
    "range": _range,
    "fill": lambda b, dims, value, layout=None: b.fill(integers(b, dims), tensor(b, value)),
    "zeros": partial(_filled, 0),
    "ones": partial(_filled, 1),
    "zeros_like": partial(_like, 0),
    "ones_like": partial(_like, 1),
    "resize": _resize,
    "rgb_to_grayscale": grayscale,
    "flip_left_right": lambda b, x: b.reverse(x, x.rank - 2),
    "flip_up_down": lambda b, x: b.reverse(x, x.rank - 3),
    "batch_flatten": lambda b, x: b.reshape(x, [b.dim(x, 0), product(b.dims(x)[1:])]),
    "sequence_mask": _sequence_mask,
}
# These compute something else in `tf.compat.v1`, or in a module with a function of the same name.
_OTHER_MEANINGS = re.compile(
    r"compat\.v1\.(where|image\.resize.*)$|(strings|sparse|ragged|experimental)\."
)


def call_function(c: Call, path: str, positional: Sequence[Any], named: Mapping[str, Any]) -> Any:
    name = path.rpartition(".")[2]
    options = {
        key: c.tracer.computed_as(value) if value is not None and key in _DTYPE_ARGUMENTS else value
        for key, value in named.items()
    }
    if "keep_dims" in options:
        options["keepdims"] = options.pop("keep_dims") or options.get("keepdims")
    if not _OTHER_MEANINGS.search(path):
        if name in _FUNCTIONS:
            return call_checked(_FUNCTIONS[name], c.b, *positional, **options)
        if name in TF_FUNCTIONS and ".backend." not in path:
            return call_checked(TF_FUNCTIONS[name], c, *positional, **options)
        if name in _RENAMED or name in _PLAIN:
            op = _RENAMED.get(name) or name.title().replace("_", "")
            return _as_op(op, c.b, *positional, **options)
    raise UnsupportedError(f"it calls tf.{path}, which tucano cannot read here", EXPORT_INSTEAD)
