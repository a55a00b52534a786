"""Layers that prepare numbers and images, and the augmentations, which act only in training."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from tucano import ops
from tucano.errors import UnsupportedError
from tucano.frontends.keras.annotations import EXPORT_INSTEAD
from tucano.frontends.keras.arguments import Axes, axes_of, numbers
from tucano.frontends.keras.calls import Call, Masked, compute_dtype, policy_of
from tucano.frontends.keras.lattice import as_converted
from tucano.frontends.keras.layers.images import resize_image, rounded_to
from tucano.frontends.keras.layers.windows import with_channels_last
from tucano.frontends.keras.origin import AUGMENTATIONS_OF_KERAS_2, AUGMENTATIONS_OF_KERAS_3
from tucano.frontends.keras.registry import layer
from tucano.ir import DType, Value
from tucano.lib.normalization import along
from tucano.lib.sizes import static_size

Encoding: TypeAlias = Literal["one_hot", "multi_hot", "count"]
_EPSILON = 1e-7
_FOR_BOXES = ["bounding_box_format"]


@layer("Rescaling")
def rescaling(c: Call, inputs: Value, *, scale: Any, offset: Any) -> Any:
    x = c.in_own_dtype(inputs)
    scale, offset = (
        numbers(name, as_converted(given)).astype(float).astype(x.dtype.numpy)
        for name, given in (("scale", scale), ("offset", offset))
    )
    if scale.ndim == 1 and x.rank == 4 and x.shape[1] == scale.size != x.shape[3]:
        scale = scale.reshape(-1, 1, 1)  # Keras was set to channels_first, which it does not save
    return _masked_in_keras_3(c, x * scale + offset)


@layer(
    "Normalization",
    slots=lambda config: ["mean", "variance", "count"] if config.get("mean") is None else [],
)
def normalization(
    c: Call,
    inputs: Value,
    *,
    axis: Axes,
    invert: bool = False,
    mean: Any = None,
    variance: Any = None,
) -> Any:
    b, x = c.b, c.real(inputs)
    axes = [] if axis is None else axes_of(x, axis)

    def statistic(name: str, given: Any) -> Value:
        if mean is None:
            return along(b, c.weight(name), x, axes)
        value = b.constant(numbers(name, given), c.dtype)
        if value.rank > len(axes):  # as a row, which Keras 2 takes
            return along(b, b.reshape(value, [b.dim(x, a) for a in axes]), x, axes)
        return along(b, value, x, axes[len(axes) - value.rank :])

    centre = statistic("mean", mean)
    spread = b.maximum(b.sqrt(statistic("variance", variance)), _EPSILON)
    return _masked_in_keras_3(c, x * spread + centre if invert else (x - centre) / spread)


def _masked_in_keras_3(c: Call, y: Value) -> Any:
    return Masked(y, c.mask_as_given("inputs") if c.keras_3 else None)


@layer("Resizing", ignores=[*_FOR_BOXES, "fill_mode"])
def resizing(
    c: Call,
    inputs: Value,
    *,
    height: int,
    width: int,
    interpolation: str,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_value: float = 0.0,
    antialias: bool = False,
    data_format: str | None = None,
) -> Value:
    x = c.in_own_dtype(inputs) if c.keras_3 else inputs
    if interpolation != "nearest" and not x.dtype.is_float:
        x = c.b.cast(x, DType.FLOAT32)
    options = interpolation, antialias, crop_to_aspect_ratio, pad_to_aspect_ratio, fill_value
    y = resize_image(c.b, x, [height, width], *options, data_format)
    return rounded_to(c.b, y, x.dtype) if c.keras_3 else c.in_own_dtype(y)


@layer("CenterCrop", ignores=_FOR_BOXES)
def center_crop(
    c: Call, inputs: Value, *, height: int, width: int, data_format: str | None = None
) -> Value:
    def build(x: Value) -> Value:
        rows, columns = (static_size(x, axis, "the size of the image") for axis in (-3, -2))
        if rows < height or columns < width:
            return resize_image(c.b, x, [height, width], crop_to_aspect_ratio=True)
        top, left = (rows - height) // 2, (columns - width) // 2
        return x[..., top : top + height, left : left + width, :]

    return c.in_own_dtype(with_channels_last(c.b, c.in_own_dtype(inputs), data_format, build))


@layer("RandomCrop", slots=None, ignores=None, augments=True)
def random_crop(
    c: Call, inputs: Value, *, height: int, width: int, data_format: str | None = None
) -> Value | Masked:
    if c.version < (2, 7) or c.version >= (3, 4):
        sizes = inputs.shape[-2:] if data_format == "channels_first" else inputs.shape[-3:-1]
        if sizes != (height, width):
            cause = "what a RandomCrop of this Keras does at inference differs among releases"
            raise UnsupportedError(cause, f"Use CenterCrop. {EXPORT_INSTEAD}")
        if c.keras_3:
            return augmentation(c, inputs)
    return c.in_own_dtype(
        resize_image(
            c.b, c.real(inputs), [height, width], crop_to_aspect_ratio=True, data_format=data_format
        )
    )


@layer(
    *AUGMENTATIONS_OF_KERAS_2,
    *AUGMENTATIONS_OF_KERAS_3,
    slots=None,
    ignores=None,
    augments=True,
    unaware_of_masks=True,
)
def augmentation(c: Call, inputs: Value) -> Masked:
    y = c.tracer.cast(c.given["inputs"], compute_dtype(c.layer), keeps_mask=False)
    # Keras gives a single image a batch and takes it away again, which loses the mask.
    return Masked(y.value) if inputs.rank == 3 and c.version >= (3, 6) else y


def encoded(c: Call, ids: Value, count: int, output_mode: str, dtype: DType | None = None) -> Value:
    b, squeezes = c.b, "Lookup" in c.layer.kind or not (3, 0) <= c.version < (3, 4)
    dtype = dtype or compute_dtype(c.layer)
    if output_mode == "one_hot" and squeezes and ids.rank > 1 and ids.shape[-1] == 1:
        ids = b.squeeze(ids, -1)
    dtype = c.dtype if dtype.is_float else dtype
    hot = b.add(ops.OneHot(ids, b.constant(count), b.constant(1, dtype), b.constant(0, dtype)))
    return {"one_hot": hot, "multi_hot": b.max(hot, -2), "count": b.sum(hot, -2)}[output_mode]


@layer("CategoryEncoding", autocasts=False)
def category_encoding(c: Call, inputs: Value, *, num_tokens: int, output_mode: Encoding) -> Value:
    if c.keras_3 and policy_of(c.layer).startswith("mixed_"):
        c.gives = DType.FLOAT32
    return encoded(c, c.b.cast(inputs, DType.INT32), num_tokens, output_mode)


@layer(
    "Discretization", slots=None, ignores=["num_bins", "epsilon", "output_dtype"], autocasts=False
)
def discretization(
    c: Call,
    inputs: Value,
    *,
    bin_boundaries: Sequence[float] | None,
    output_mode: Literal["int"] | Encoding = "int",
) -> Value:
    if not bin_boundaries:
        raise UnsupportedError("the file does not state the bins' boundaries", EXPORT_INSTEAD)
    if inputs.dtype.is_float:
        is_wide = compute_dtype(c.layer) is DType.FLOAT64 and not c.keras_3
        inputs = c.b.cast(inputs, DType.FLOAT64 if is_wide else DType.FLOAT32)
    bins = c.b.add(ops.Bucketize(inputs, tuple(map(float, bin_boundaries))))
    if output_mode == "int":
        if (dtype := compute_dtype(c.layer)).is_float:
            dtype = DType.INT32 if c.keras_3 else DType.INT64
        return c.b.cast(bins, dtype)
    return encoded(c, bins, len(bin_boundaries) + 1, output_mode)
