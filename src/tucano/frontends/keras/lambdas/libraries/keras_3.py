"""The functions of `keras.ops`, each built as the node that it leaves in a model."""

from __future__ import annotations

from functools import partial
from typing import Any

from tucano.errors import UnsupportedError
from tucano.frontends.keras.annotations import call_checked
from tucano.frontends.keras.architecture import leaves, mapped
from tucano.frontends.keras.calls import Call, Masked
from tucano.frontends.keras.functions.keras_ops import apply_op
from tucano.frontends.keras.lambdas import values
from tucano.frontends.keras.lambdas.libraries import shared, tensorflow
from tucano.frontends.keras.lambdas.libraries.signatures import by_name, signatures
from tucano.frontends.keras.promotion import tensor
from tucano.ir import Value

SIGNATURES = signatures(
    """abs absolute arccos arccosh arcsin arcsinh arctan arctanh ceil copy cos cosh erf exp exp2
    expm1 floor isfinite isinf isnan log log10 log1p log2 logical_not negative ravel reciprocal
    rsqrt sign sin sinh sqrt square tan tanh relu relu6 sigmoid softplus softsign silu swish
    log_sigmoid hard_sigmoid hard_silu hard_swish selu: x;
    add subtract multiply divide true_divide divide_no_nan floor_divide mod power maximum minimum
    arctan2 equal not_equal greater greater_equal less less_equal logical_and logical_or
    logical_xor matmul dot: x1 x2;
    all any argmax argmin mean sum prod std var max min amax amin logsumexp: x axis keepdims;
    argsort sort expand_dims squeeze flip softmax log_softmax glu count_nonzero stack: x axis;
    cumsum cumprod: x axis dtype; cast array convert_to_tensor ones_like zeros_like: x dtype;
    broadcast_to: x shape; clip: x x_min x_max; concatenate: xs axis; hstack: xs;
    moveaxis: x source destination; swapaxes: x axis1 axis2; transpose: x axes;
    repeat: x repeats axis; tile: x repeats; reshape: x newshape; roll: x shift axis;
    round: x decimals; split: x indices_or_sections axis; unstack: x num axis;
    take take_along_axis: x indices axis; tensordot: x1 x2 axes; tril triu: x k;
    where: condition x1 x2; pad: x pad_width mode constant_values;
    slice: inputs start_indices shape;
    leaky_relu: x negative_slope; elu celu: x alpha; gelu: x approximate; top_k: x k sorted;
    one_hot: x num_classes axis dtype; moments: x axes keepdims; norm: x ord axis keepdims;
    normalize: x axis order epsilon; stop_gradient: variable;
    max_pool average_pool: inputs pool_size strides padding data_format;
    conv depthwise_conv: inputs kernel strides padding data_format dilation_rate;
    depth_to_space space_to_depth: x block_size data_format;
    image.rgb_to_grayscale: images data_format; image.resize: images size interpolation antialias;
    image.extract_patches: images size strides dilation_rate padding data_format"""
)
# Where the function's default is not the node's.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "gelu": {"approximate": True},
    "pad": {"mode": "constant"},
    "count_nonzero": {"axis": None},
    **{name: {"data_format": "channels_last"} for name in ("depth_to_space", "space_to_depth")},
}
_GIVE_SEVERAL = ("split", "unstack", "moments", "top_k")
_TAKE_LITERALS = ("cast", "array", "convert_to_tensor", "concatenate", "stack", "hstack")


def call(c: Call, function: str, /, *given: Any, **named: Any) -> Any:
    """A function by its path within `keras.ops`."""
    parameters = SIGNATURES[function]
    options = _DEFAULTS.get(function, {}) | by_name(f"ops.{function}", parameters, given, named)
    operands = [
        options.pop(x) for x in parameters if x in options and x in (parameters[0], "x1", "x2")
    ]
    if function not in _TAKE_LITERALS and not values.has_tensors(operands):
        operands[0] = tensor(c.b, operands[0])
    dtype = options.pop("dtype", None)
    if function == "cast":
        dtype = shared.cast_dtype(c, dtype)
    kind = function.rpartition(".")[2].title().replace("_", "").replace("Rgb", "RGB")
    typed = mapped(lambda x: Masked(x) if isinstance(x, Value) else x, operands)
    results = apply_op(c, kind.replace("Log1P", "Log1p"), operands, typed, options, dtype)[0]
    return results if function in _GIVE_SEVERAL else next(leaves(results))


def _in_keras_3(function: Any, c: Call, /, *given: Any, **named: Any) -> Any:
    if not c.keras_3:
        raise UnsupportedError("it uses keras.ops or keras.random, which Keras 2 lacks")
    return call_checked(function, c, *given, **named)


def _listed(function: str, c: Call, /, *given: Any, **named: Any) -> Any:
    return call(c, function, *given, **named)


def _unseeded(function: Any, count: int, c: Call, /, *given: Any, **named: Any) -> Any:
    """`count` arguments come before the seed."""
    if len(given) > count or named.get("seed") is not None:
        raise UnsupportedError("it draws the same random numbers on each call, from a seed")
    return call_checked(function, c, *given, **named)


def _arange(c: Call, start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    return tensorflow.call(c, "range", start, limit=stop, delta=step or 1, dtype=dtype)


FUNCTIONS: dict[str, Any] = {
    **{name: partial(_listed, name) for name in SIGNATURES},
    "einsum": tensorflow.NAMES["tensorflow.einsum"],
    "shape": values.shape,
    "ndim": lambda c, x: x.rank,
    "zeros": lambda c, shape, dtype=None: tensorflow.call(c, "zeros", shape, dtype=dtype),
    "ones": lambda c, shape, dtype=None: tensorflow.call(c, "ones", shape, dtype=dtype),
    "arange": _arange,
}
_RANDOM = {
    "normal": (shared.normal, 4),
    "uniform": (shared.uniform, 4),
    "dropout": (shared.dropout, 3),
}
NAMES = {
    **{f"keras.ops.{name}": partial(_in_keras_3, f) for name, f in FUNCTIONS.items()},
    **{f"keras.random.{name}": partial(_unseeded, *pair) for name, pair in _RANDOM.items()},
}
