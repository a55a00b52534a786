"""`keras.backend` as Keras 2 has it, and what `K` stands for."""

from __future__ import annotations

from functools import partial
from typing import Any, Literal

from tucano.errors import UnsupportedError
from tucano.frontends.keras.annotations import call_checked
from tucano.frontends.keras.architecture import Layer
from tucano.frontends.keras.arguments import Steps, counted, require_rank
from tucano.frontends.keras.calls import Call, Masked
from tucano.frontends.keras.functions import arrays
from tucano.frontends.keras.functions.windows import pool
from tucano.frontends.keras.lambdas import values
from tucano.frontends.keras.lambdas.libraries import keras_3, shared, tensorflow
from tucano.frontends.keras.lambdas.libraries.signatures import by_name, signatures
from tucano.frontends.keras.lambdas.libraries.tensorflow import call
from tucano.frontends.keras.promotion import promoted, real
from tucano.frontends.keras.registry import words
from tucano.ir import Value
from tucano.ir.dims import normalize_axis
from tucano.lib.einsum import dot_general
from tucano.lib.pooling import average_pool, max_pool
from tucano.lib.sizes import product

# Those that only call a function of TensorFlow's.
SIGNATURES = signatures(
    """abs cos exp log round sigmoid sign sin softplus softsign square tanh shape: x;
    equal not_equal greater greater_equal less less_equal maximum minimum: x y;
    max min sum prod mean var std any all: x axis keepdims; pow: x a;
    argmax argmin cumsum cumprod expand_dims squeeze stack l2_normalize: x axis;
    concatenate: tensors axis; cast zeros_like ones_like: x dtype; reshape: x shape;
    permute_dimensions: x pattern; transpose: x; gather: reference indices;
    one_hot: indices num_classes; stop_gradient: variables"""
)
_THERE = {
    **{name: f"reduce_{name}" for name in words("max min sum prod mean std any all")},
    "var": "reduce_variance",
    "concatenate": "concat",
    "permute_dimensions": "transpose",
    "a": "y",
    "pattern": "perm",
    "num_classes": "depth",
}
_ON_THE_LAST_AXIS = ("argmax", "argmin", "expand_dims", "concatenate")
# `keras.ops` has these too, and computes something else, or does so unless an axis is given.
_UNLIKE_OPS = ("argmax", "argmin", "hard_sigmoid", "repeat")
_UNLIKE_OPS_BY_DEFAULT = ("concatenate", "cumsum", "cumprod")


def _listed(function: str, c: Call, /, *given: Any, **named: Any) -> Any:
    arguments = by_name(f"K.{function}", SIGNATURES[function], given, named)
    first = arguments.pop(SIGNATURES[function][0])
    if function in _ON_THE_LAST_AXIS:
        arguments.setdefault("axis", -1)
    if isinstance(first, Value) and function in ("any", "all"):
        first = call(c, "cast", first, dtype="bool")
    elif (
        isinstance(first, Value) and function in ("mean", "var", "std") and first.dtype.kind == "b"
    ):
        first = real(c.b, first)
    elif isinstance(first, Value) and function == "mean" and first.dtype.is_integer and c.keras_3:
        raise UnsupportedError("the mean of integers differs in keras.backend and keras.ops")
    keywords = {_THERE.get(name, name): x for name, x in arguments.items()}
    return call(c, _THERE.get(function, function), first, **keywords)


def _clip(c: Call, x: Value, min_value: Any, max_value: Any) -> Value:
    x = x if max_value is None else call(c, "minimum", x, y=max_value)
    return x if min_value is None else call(c, "maximum", x, y=min_value)


def _batch_dot(c: Call, x: Value, y: Value, axes: Steps | None = None) -> Value:
    for operand in (x, y):
        require_rank("an operand of K.batch_dot", operand, 2)
    if c.tracer.standalone and max(x.rank, y.rank) > 3:
        raise UnsupportedError("releases differ in K.batch_dot of more than three axes")
    axes = (
        [-1, max(y.rank - 2, 1)] if axes is None else [axes] * 2 if isinstance(axes, int) else axes
    )
    of_x, of_y = map(normalize_axis, counted("axes", axes, 2), (x.rank, y.rank))
    if not (of_x and of_y):
        raise UnsupportedError("K.batch_dot cannot sum over the batch")
    x, y = promoted(c.b, x, y)
    products = dot_general(c.b, x, y, [(of_x, of_y)], [(0, 0)])
    return c.b.expand_dims(products, 1) if products.rank == 1 else products


def _repeat(c: Call, x: Value, n: Any) -> Any:
    return call(c, "tile", c.b.expand_dims(x, 1), multiples=[1, n, 1])


def _resize_images(
    c: Call,
    x: Value,
    height_factor: int,
    width_factor: int,
    data_format: str,
    interpolation: str = "nearest",
) -> Any:
    config = {"size": [height_factor, width_factor], "data_format": data_format}
    layer = Layer("UpSampling2D", c.layer.name, "", config | {"interpolation": interpolation})
    return c.run(layer, Masked(x))[0].value


def _padded(c: Call, x: Value, padding: list[Any], data_format: str | None = None) -> Value:
    is_first = data_format == "channels_first"
    amounts = [[0, 0], [0, 0], *padding] if is_first else [[0, 0], *padding, [0, 0]]
    return arrays.pad(c.b, x, amounts)


def _pool(
    c: Call,
    x: Value,
    pool_size: Steps,
    strides: Steps = 1,
    padding: str = "valid",
    data_format: str | None = None,
    pool_mode: Literal["max", "avg"] = "max",
) -> Value:
    build = max_pool if pool_mode == "max" else average_pool
    return pool(build, c, x, pool_size, strides, padding, data_format)


def _constant(c: Call, value: Any, dtype: Any = None, shape: Any = None) -> Value:
    return tensorflow.constant(c, value, dtype or "float32", shape)


def _in_train_phase(c: Call, x: Any, alt: Any, training: bool | None = None) -> Any:
    return x if (c.training if training is None else training) else alt


def _listing(sizes: Any) -> Any:
    return sizes if isinstance(sizes, list | Value) else [sizes]


FUNCTIONS: dict[str, Any] = {
    **{name: partial(_listed, name) for name in SIGNATURES},
    **{
        name: partial(shared.activation, name, True)
        for name in words("relu elu softmax hard_sigmoid")
    },
    "sqrt": lambda c, x: call(c, "sqrt", call(c, "maximum", x, y=0)),
    "clip": _clip,
    "dot": lambda c, x, y: keras_3.call(c, "dot", x, y),
    "batch_dot": _batch_dot,
    "int_shape": values.shape,
    "ndim": lambda c, x: x.rank,
    "dtype": values.dtype_of,
    "flatten": lambda c, x: c.b.reshape(x, [-1]),
    "batch_flatten": lambda c, x: c.b.reshape(x, [-1, product(c.b.dims(x)[1:])]),
    "tile": lambda c, x, n: call(c, "tile", x, multiples=_listing(n)),
    "reverse": lambda c, x, axes: call(c, "reverse", x, axis=_listing(axes)),
    "repeat": _repeat,
    "repeat_elements": lambda c, x, rep, axis: call(c, "repeat", x, repeats=rep, axis=axis),
    "resize_images": _resize_images,
    "temporal_padding": lambda c, x, padding=None: _padded(c, x, [padding or [1, 1]]),
    "spatial_2d_padding": lambda c, x, padding=None, data_format=None: call_checked(
        _padded, c, x, padding or [[1, 1], [1, 1]], data_format
    ),
    "pool2d": _pool,
    "switch": shared.switch,
    "constant": _constant,
    "cast_to_floatx": lambda c, value: call(c, "cast", value, dtype="float32"),
    "arange": lambda c, start, stop=None, step=1, dtype="int32": call(
        c, "cast", call(c, "range", start, limit=stop, delta=step), dtype=dtype
    ),
    "epsilon": lambda c: 1e-7,
    "floatx": lambda c: "float64" if c.dtype.bits == 64 else "float32",
    "in_train_phase": _in_train_phase,
    "dropout": lambda c, x, level, noise_shape=None, seed=None: call_checked(
        shared.dropout, c, x, level, noise_shape
    ),
    "random_normal": shared.normal,
    "random_uniform": shared.uniform,
}


def _either(function: str, c: Call, /, *given: Any, **named: Any) -> Any:
    """With Keras 3, `K` is the old backend or `keras.ops`. The call must mean one thing."""
    if not c.keras_3 and function not in FUNCTIONS:
        raise UnsupportedError(f"it uses K.{function}, which tucano cannot read here")
    has_axis = len(given) > 1 or "axis" in named
    is_unlike = function in _UNLIKE_OPS or (function in _UNLIKE_OPS_BY_DEFAULT and not has_axis)
    if c.keras_3 and is_unlike:
        raise UnsupportedError(f"K may be keras.backend or keras.ops, which differ in {function}")
    chosen = FUNCTIONS.get(function) or keras_3.FUNCTIONS[function]
    return call_checked(chosen, c, *given, **named)


NAMES = {
    **{f"keras.backend.{name}": function for name, function in FUNCTIONS.items()},
    **{f"K.{name}": partial(_either, name) for name in FUNCTIONS | keras_3.FUNCTIONS},
}
