"""What all releases of Keras have: activations, the applications' preprocessing, random numbers."""

from __future__ import annotations

from functools import partial
from typing import Any, Literal

from tucano import ops
from tucano.errors import UnsupportedError
from tucano.frontends.keras.activations import ACTIVATIONS
from tucano.frontends.keras.annotations import call_checked
from tucano.frontends.keras.calls import Call, dtype_named
from tucano.frontends.keras.functions import arrays
from tucano.frontends.keras.layers.activations import floats
from tucano.frontends.keras.layers.noise import drawn, drop
from tucano.frontends.keras.promotion import integers, tensor
from tucano.frontends.keras.registry import words
from tucano.ir import DType, Value

_PREPROCESSING = {
    "caffe": words("vgg16 vgg19 resnet resnet50"),
    "torch": ["densenet"],
    "tf": words(
        "inception_v3 inception_resnet_v2 mobilenet mobilenet_v2 nasnet resnet_v2 xception"
    ),
    None: words("efficientnet efficientnet_v2 mobilenet_v3 convnext regnet resnet_rs"),
}
# Of ImageNet: in BGR and from 0 to 255 for Caffe, and in RGB and from 0 to 1 for Torch.
_CAFFE_MEAN = [103.939, 116.779, 123.68]
_TORCH_MEAN, _TORCH_DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def cast_dtype(c: Call, name: Any) -> str:
    """Of a cast. Under mixed precision, the floats of the last one are those of the result."""
    dtype = dtype_named("float32" if name == "float" else name)
    if c.tracer.mixed_precision and dtype.is_float:
        c.gives = dtype
    return str(dtype)


def activation(name: str, is_keras_2: bool, c: Call, x: Value, /, *given: Any, **named: Any) -> Any:
    """One of `keras.activations`. With `is_keras_2` it is that release's, in any file."""
    if name == "relu" and "alpha" in named:
        named["negative_slope"] = named.pop("alpha")
    if name not in ("linear", "relu") or given or named:
        x = floats(c, x)
    if name == "hard_sigmoid" and (is_keras_2 or not c.keras_3):
        return c.b.clip(x * 0.2 + 0.5, 0, 1)
    with c.b.one_formula():
        return call_checked(ACTIVATIONS[name], c.b, x, *given, **named)


def switch(c: Call, condition: Value, then_expression: Value, else_expression: Value) -> Value:
    """`K.switch`, and TensorFlow 1's `where`: the condition covers the leading axes."""
    aligned = c.b.expand_dims(condition, *[-1] * (then_expression.rank - condition.rank))
    return arrays.where(c.b, aligned, then_expression, else_expression)


def _preprocess(mode: str | None, c: Call, x: Value, data_format: str | None = None) -> Value:
    if mode is None:  # the model does it
        return x
    if not x.dtype.is_float:
        raise UnsupportedError("releases differ in how preprocess_input takes integers")
    if mode == "tf":
        return x / 127.5 - 1
    if data_format == "channels_first" or x.shape[-1:] != (3,):
        raise UnsupportedError("preprocess_input is read only with three channels that come last")
    if mode == "caffe":
        return c.b.reverse(x, x.rank - 1) - tensor(c.b, _CAFFE_MEAN, x.dtype)
    mean, deviation = (tensor(c.b, k, x.dtype) for k in (_TORCH_MEAN, _TORCH_DEVIATION))
    return (x / 255 - mean) / deviation


def _preprocess_in_mode(
    c: Call,
    x: Value,
    data_format: str | None = None,
    mode: Literal["caffe", "tf", "torch"] = "caffe",
) -> Value:
    return _preprocess(mode, c, x, data_format)


def _noise(c: Call, kind: type[ops.Random], shape: Any, dtype: Any) -> Value:
    computed = c.tracer.computed_as(dtype or "float32")
    if computed not in (DType.FLOAT32, DType.FLOAT64):
        raise UnsupportedError(f"it draws random numbers of {computed}")
    return drawn(c, kind, c.b.reshape(integers(c.b, shape), [-1]), computed)


def normal(
    c: Call, shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Value:
    """`tf.random.normal`, and its like in Keras."""
    noise = _noise(c, ops.RandomStandardNormal, shape, dtype)
    return noise * tensor(c.b, stddev, noise.dtype) + tensor(c.b, mean, noise.dtype)


def uniform(
    c: Call, shape: Any, minval: Any = 0.0, maxval: Any = None, dtype: Any = None, seed: Any = None
) -> Value:
    """`tf.random.uniform`, and its like in Keras."""
    noise = _noise(c, ops.RandomUniform, shape, dtype)
    low, high = (tensor(c.b, x, noise.dtype) for x in (minval, 1 if maxval is None else maxval))
    return noise * (high - low) + low


def dropout(
    c: Call, inputs: Value, rate: float, noise_shape: Any = None, seed: Any = None
) -> Value:
    """As a function, it drops at inference too."""
    return drop(c, inputs, rate, None if noise_shape is None else integers(c.b, noise_shape))


NAMES: dict[str, Any] = {
    **{f"keras.activations.{name}": partial(activation, name, False) for name in ACTIVATIONS},
    **{
        f"keras.applications.{family}.preprocess_input": partial(_preprocess, mode)
        for mode, families in _PREPROCESSING.items()
        for family in families
    },
    "keras.applications.imagenet_utils.preprocess_input": _preprocess_in_mode,
    "keras.config.epsilon": lambda c: 1e-7,
}
