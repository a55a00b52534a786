"""TensorFlow's functions, under each name of its module."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

from tucano.errors import UnsupportedError
from tucano.frontends.keras.annotations import call_checked
from tucano.frontends.keras.architecture import leaves
from tucano.frontends.keras.arguments import require_rank
from tucano.frontends.keras.calls import Call
from tucano.frontends.keras.functions.tensorflow import call_function
from tucano.frontends.keras.lambdas.generations import V1, V2, generation, of_resize, picks_rows
from tucano.frontends.keras.lambdas.libraries import images, shared
from tucano.frontends.keras.lambdas.libraries.signatures import by_name, signatures
from tucano.frontends.keras.lambdas.values import DTYPES, TopK, has_tensors
from tucano.frontends.keras.promotion import integers, promoted, tensor
from tucano.frontends.keras.registry import words
from tucano.ir import DType, Value
from tucano.lib.einsum import einsum

# Only the parameters that have one place in both TensorFlows are listed. Others go by keyword.
_MATHS = signatures(
    """abs acos acosh asin asinh atan atanh ceil cos cosh erf exp expm1 floor is_finite is_inf
    is_nan lgamma log log1p log_sigmoid logical_not negative reciprocal rint round rsqrt sigmoid
    sign sin sinh sqrt square tan tanh: x;
    add divide equal floordiv floormod greater greater_equal less less_equal logical_and logical_or
    logical_xor maximum minimum mod multiply not_equal pow squared_difference subtract truediv: x y;
    reduce_all reduce_any reduce_logsumexp reduce_max reduce_mean reduce_min reduce_prod
    reduce_sum: input_tensor axis keepdims;
    atan2: y x; add_n: inputs; argmax argmin: input axis; real imag: input; conj: x;
    cumsum cumprod: x axis exclusive reverse"""
)
_L2_NORMALIZE = {"l2_normalize": ["x", "axis", "epsilon"]}
_PRODUCTS = signatures(
    "matmul: a b transpose_a transpose_b; tensordot: a b axes; norm: tensor ord axis keepdims"
)
_BLOCKS = signatures("depth_to_space space_to_depth: input block_size")
SIGNATURES = {
    "": _MATHS
    | _PRODUCTS
    | _BLOCKS
    | signatures(
        """cast: x dtype; convert_to_tensor: value dtype; clip_by_value: t clip_value_min
        clip_value_max; identity stop_gradient shape size rank: input; ensure_shape: x shape;
        reshape: tensor shape; transpose: a perm; squeeze expand_dims: input axis;
        concat stack: values axis; unstack: value num axis; split: value num_or_size_splits axis;
        repeat: input repeats axis; tile: input multiples; pad: tensor paddings mode;
        roll: input shift axis; reverse: tensor axis; slice: input_ begin size;
        broadcast_to: input shape; gather gather_nd: params indices; where: condition x y;
        one_hot: indices depth on_value off_value axis dtype; range: start limit delta dtype;
        fill: dims value; zeros ones: shape dtype; zeros_like ones_like: input dtype;
        sort argsort: values axis direction; sequence_mask: lengths maxlen dtype;
        complex: real imag"""
    ),
    "math.": _MATHS
    | _L2_NORMALIZE
    | signatures(
        """reduce_std reduce_variance: input_tensor axis keepdims; divide_no_nan multiply_no_nan
        xdivy xlogy: x y; erfc: x; softplus: features; top_k: input k sorted"""
    ),
    "linalg.": _PRODUCTS | _L2_NORMALIZE | signatures("band_part: input num_lower num_upper"),
    "nn.": _L2_NORMALIZE
    | _BLOCKS
    | signatures(
        """relu relu6 elu selu softplus softsign silu swish: features; sigmoid tanh: x;
        leaky_relu: features alpha; gelu: features approximate; softmax log_softmax: logits axis;
        bias_add: value bias data_format; moments: x axes; top_k: input k sorted;
        local_response_normalization lrn: input depth_radius bias alpha beta;
        max_pool max_pool1d max_pool2d max_pool3d avg_pool avg_pool1d avg_pool2d avg_pool3d:
        input ksize strides padding data_format; conv2d: input filters strides padding;
        depthwise_conv2d: input filter strides padding"""
    ),
    "image.": signatures(
        """resize: images size method; rgb_to_grayscale rgb_to_hsv hsv_to_rgb: images;
        flip_left_right flip_up_down: image; extract_patches: images sizes strides rates padding"""
    ),
    "signal.": signatures(
        """frame: signal frame_length frame_step pad_end pad_value axis;
        stft: signals frame_length frame_step fft_length"""
    ),
}
_GIVE_SEVERAL = ("split", "unstack", "moments")
# Their first argument is no tensor, or gets its dtype from them.
_TAKE_LITERALS = words("cast convert_to_tensor concat stack add_n range fill zeros ones")
_DEFINING_MODULES = r"tensorflow\.python\.ops\.((gen_)?(math|nn|array)_ops|nn_impl|image_ops_impl)"


def call(c: Call, function: str, first: Any, /, **named: Any) -> Any:
    """By the last part of its path, with its first argument and then TensorFlow's keywords."""
    if function not in _TAKE_LITERALS and not has_tensors([first, *named.values()]):
        first = tensor(c.b, first)
    if function == "cast":
        named["dtype"] = shared.cast_dtype(c, named.get("dtype"))
    results = call_function(
        c, function.replace("lrn", "local_response_normalization"), [first], named
    )
    if function == "top_k":
        return TopK(*results)
    return results if function in _GIVE_SEVERAL else next(leaves(results))


def _listed(module: str, function: str, root: str, c: Call, /, *given: Any, **named: Any) -> Any:
    parameters = SIGNATURES[module][function]
    arguments = by_name(f"tf.{module}{function}", parameters, given, named)
    first = arguments.pop(parameters[0])
    if function == "resize":
        if generation(c, root, "tf.image.resize", of_resize(first, arguments)) == 1:
            return call_checked(images.resize_in_v1, c, first, **arguments)
    elif function == "where":
        x, y = arguments.get("x"), arguments.get("y")
        if picks_rows(c, root, first, x, y):
            return call_checked(shared.switch, c, tensor(c.b, first), x, y)
    return call(c, function, first, **arguments)


def constant(c: Call, value: Any, dtype: Any = None, shape: Any = None) -> Value:
    """`tf.constant`"""
    x: Value = call(c, "convert_to_tensor", value, dtype=dtype)
    if shape is None:
        return x
    return (c.b.reshape if x.rank else c.b.broadcast_to)(x, integers(c.b, shape))


def _einsum(c: Call, equation: str, *inputs: Any) -> Value:
    return einsum(c.b, equation, promoted(c.b, *inputs))


def _count_nonzero(
    c: Call, input: Value, axis: Any = None, keepdims: Any = None, dtype: str = "int64"
) -> Any:
    ones = call(c, "cast", c.b.cast(input, DType.BOOL), dtype="int32")
    return call(c, "cast", call(c, "reduce_sum", ones, axis=axis, keepdims=keepdims), dtype=dtype)


def _lookup(c: Call, params: Value, ids: Value) -> Any:
    """Not of a list, which stands for the shards of a table."""
    return call(c, "gather", params, indices=ids)


def _matrix_transpose(c: Call, a: Value) -> Value:
    require_rank("its matrices", a, 2)
    return c.b.move_axis(a, -1, -2)


def _eye(
    c: Call, num_rows: int | Value, num_columns: int | Value | None = None, *, dtype: Any = None
) -> Any:
    places = call(c, "range", num_rows)
    depth = num_rows if num_columns is None else num_columns
    return call(c, "one_hot", places, depth=depth, dtype=dtype or "float32")


def _dropout(
    root: str,
    c: Call,
    x: Value,
    share: float | None = None,
    noise_shape: Any = None,
    seed: Any = None,
    *,
    rate: float | None = None,
    keep_prob: float | None = None,
) -> Value:
    """By position, TensorFlow 1 takes the share to keep, and TensorFlow 2 that to drop."""
    if share is not None:
        is_v1 = share != 0.5 and generation(c, root, "tf.nn.dropout") == 1
        rate = 1 - share if is_v1 else share
    elif keep_prob is not None:
        rate = 1 - keep_prob
    if rate is None:
        raise UnsupportedError("it calls tf.nn.dropout without a rate")
    return shared.dropout(c, x, rate, noise_shape)


def _names(root: str) -> dict[str, Any]:
    names: dict[str, Any] = {
        f"{module}{function}": partial(_listed, module, function, root)
        for module, functions in SIGNATURES.items()
        for function in functions
    }
    names |= {
        **DTYPES,
        "newaxis": None,
        "constant": constant,
        "einsum": _einsum,
        "to_float": lambda c, x: call(c, "cast", x, dtype="float32"),
        "nn.dropout": partial(_dropout, root),
        **dict.fromkeys(["random.normal", "random_normal"], shared.normal),
        **dict.fromkeys(["random.uniform", "random_uniform"], shared.uniform),
        **{f"image.{name}": meaning for name, meaning in images.NAMES.items()},
        **{f"dtypes.{name}": dtype for name, dtype in DTYPES.items()},
        "dtypes.cast": names["cast"],
        "scalar_mul": lambda c, scalar, x: call(c, "multiply", x, y=scalar),
        "nn.embedding_lookup": _lookup,
        "math.count_nonzero": _count_nonzero,
        "linalg.matrix_transpose": _matrix_transpose,
        "eye": _eye,
    }
    return {f"{root}.{path}": meaning for path, meaning in names.items()}


NAMES = _names("tf") | _names("tensorflow") | _names(V1) | _names(V2)


def public_path(module: str, function: str) -> str | None:
    """Of a function that is saved under the module that defines it, and its name there."""
    if not re.fullmatch(_DEFINING_MODULES, module):
        return None
    # Where there are two of one name, TensorFlow 1's is that without a mark.
    root = V2 if function.endswith("_v2") else V1
    function = function.removesuffix("_v2").replace("resize_images", "resize")
    within = ["image."] if "image" in module else ["nn."] if "nn_" in module else ["", "math."]
    return next(filter(NAMES.__contains__, (f"{root}.{inner}{function}" for inner in within)), None)
