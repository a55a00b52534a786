"""What MediaPipe's task libraries would refuse of a model with metadata."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tucano import ops
from tucano.errors import shell_word
from tucano.formats.tflite.metadata import describe_metadata
from tucano.ir import DType, Model, Value
from tucano.rewrite.detectors import suppresses_boxes
from tucano.rewrite.images import leading_channel_axis

_RGB = 3
_RGB_OR_RGBA = 3, 4


def task_refusals(model: Model) -> list[str]:
    """Each as a warning. There are none for a model that takes no image, audio or text."""
    found = describe_metadata(model)
    inputs, keys = model.main.inputs, model.signatures[0].input_keys
    stated = found.get("inputs", [])
    if len(stated) != len(inputs):
        return []
    reasons: list[str] = []
    is_for_a_task = False
    for key, value, entry in zip(keys, inputs, stated, strict=True):
        if "tokenizer" in found or "tokenizer" in entry:
            reasons += _of_tokens(key, value)
        elif entry.get("content") == "audio":
            reasons += _of_audio(key, value)
        elif entry.get("content") == "image" or _is_other_image(value, entry):
            reasons += _of_image(key, value, entry)
            if len(inputs) > 1:
                reasons.append("take an image only as a model's one input")
        else:
            continue
        is_for_a_task = True
    if is_for_a_task:
        outputs = found.get("outputs", [])
        reasons += [*_of_outputs(model, outputs), *_of_sizes(model, outputs), *_of_operators(model)]
    return [f"the task libraries {reason}" for reason in dict.fromkeys(reasons)]


def _is_other_image(value: Value, entry: dict[str, Any]) -> bool:
    """One that the metadata cannot mark as such, for its shape."""
    shape = value.type.shape or ()
    if len(shape) == 4:
        return "mean" in entry or leading_channel_axis(value) is not None
    return "mean" in entry and shape[2:] == (_RGB,)


def _of_image(key: str, value: Value, entry: dict[str, Any]) -> Iterator[str]:
    if value.dtype not in (DType.UINT8, DType.FLOAT32):
        remedy = _other_io_type(value, "uint8,float32") or "the app has to feed it"
        yield f"take images only as uint8 or float32, and {key!r} is {value.dtype}: {remedy}"
    if value.dtype is DType.FLOAT32 and "mean" not in entry:
        yield "refuse a float image without --input-mean and --input-std"
    shape = value.type.shape or ()
    is_rgb = len(shape) == 4 and shape[3] in _RGB_OR_RGBA and entry.get("content") == "image"
    if not is_rgb and len(shape) == 4 and leading_channel_axis(value) is not None:
        yield f"take no image with its channels first, as {key!r} has: add --channels-last"
    elif not is_rgb:
        yield f"take only RGB images of [1, height, width, 3], and {key!r} is {_shape(value)}"
    elif _has_batch(value) or not all(isinstance(size, int) for size in shape[1:]):
        sizes = ",".join(str(n) if isinstance(n, int) else "SIZE" for n in shape[1:])
        yield f"feed one image of a fixed size: give --input {shell_word(f'{key}=1,{sizes}')}"


def _of_audio(key: str, value: Value) -> Iterator[str]:
    if value.dtype is not DType.FLOAT32:
        remedy = _other_io_type(value, "float32") or "the app has to feed it"
        yield f"feed audio only as float32, and {key!r} is {value.dtype}: {remedy}"


def _of_tokens(key: str, value: Value) -> Iterator[str]:
    if _has_batch(value):
        yield f"feed one text at a time, and {key!r} is {_shape(value)}: fix it with --input"


def _of_outputs(model: Model, stated: list[dict[str, Any]]) -> Iterator[str]:
    outputs = model.main.outputs
    if suppresses_boxes(model) and all(y.get("content") != "bounding boxes" for y in stated):
        yield (
            "need a detector to give just its boxes, classes, scores and their count, each with"
            " a batch: choose them with --output"
        )
    elif others := [y for y in outputs if y.dtype not in (DType.FLOAT32, DType.UINT8, DType.BOOL)]:
        remedy = _other_io_type(others[0], "float32") or "cut it with --output"
        key = model.signatures[0].output_keys[outputs.index(others[0])]
        yield f"read only float32 and uint8, and {key!r} is {others[0].dtype}: {remedy}"
    elif len({y.dtype is DType.FLOAT32 for y in outputs}) > 1:
        yield "need all outputs in float32, or none"


def _of_sizes(model: Model, stated: list[dict[str, Any]]) -> Iterator[str]:
    is_detector = any(entry.get("content") == "bounding boxes" for entry in stated)
    keys, outputs = model.signatures[0].output_keys, model.main.outputs
    for key, value, entry in zip(keys, outputs, stated, strict=False):
        shape = value.type.shape or ()
        if is_detector and not all(isinstance(size, int) for size in shape[1:]):
            yield (
                f"need a fixed number of boxes, and {key!r} is {_shape(value)}: end the model in"
                " a padded suppression, such as CombinedNonMaxSuppression"
            )
            return
        # One of rank 4 is a segmenter's.
        has_rows = len(shape) < 4 and any(isinstance(n, int) and n > 1 for n in shape[:-1])
        if has_rows and "labels" in entry and not is_detector:
            yield (
                f"classify with one row of scores, and {key!r} is {_shape(value)}: end the model"
                " in one, such as their mean"
            )


def _of_operators(model: Model) -> Iterator[str]:
    if len(model.signatures) > 1:
        yield "take only one signature: choose it with --signature"
    if owner := next((op for op in model.main if op.subgraphs), None):
        yield f"classify and detect only with one subgraph, and {owner.name} has others"
    if any(isinstance(op, ops.StateTensor) for op in model.ops()):
        yield "cannot load a fused recurrent op: leave --fuse-recurrent and --integer-only out"
    if any(isinstance(op, ops.TfOp | ops.CustomOp) and op.is_flex for op in model.ops()):
        yield "have no Flex delegate"


def _other_io_type(value: Value, for_8_bits: str) -> str | None:
    if value.type.quantization is None:
        return None
    io_type = for_8_bits if value.dtype.bits == 8 else "float32"
    return f"quantize the float model with --io-type {io_type}"


def _has_batch(value: Value) -> bool:
    """An open one is stored as 1."""
    batch = (value.type.shape or (1,))[0]
    return isinstance(batch, int) and batch != 1


def _shape(value: Value) -> str:
    return str(value.type.with_dtype(value.dtype))
