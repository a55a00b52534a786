"""Fills in a model's TFLITE_METADATA from its inputs and outputs and what the user says."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tucano.errors import UsageError, listing
from tucano.formats.tflite.metadata import (
    COLOR_SPACE_BY_CHANNELS,
    DETECTOR_OUTPUTS,
    MetadataEditor,
    describe_metadata,
)
from tucano.formats.tflite.schema import TASK_METADATA
from tucano.ir import Model, Value
from tucano.rewrite.detectors import Detections, find_detections
from tucano.rewrite.images import leading_channel_axis


class Normalization(NamedTuple):
    """A model is to be fed `(x - mean) / std`. Each list has one number, or one for a channel."""

    means: list[float]
    stds: list[float]


def attach_metadata(
    model: Model,
    *,
    description: str | None = None,
    labels: Path | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    sample_rate: int | None = None,
    vocabulary: Path | None = None,
    token_delimiter: str | None = None,
    bert_inputs: Sequence[str] | None = None,
    detections: Detections | None = None,
) -> None:
    """Set what is given, and keep the rest of any metadata that the model has.

    An app is to feed the model `(x - mean) / std`, with one number or one for each channel.
    `detections` tells the outputs of a detector, if the model no longer shows them.
    """
    editor = MetadataEditor(model.metadata.get(TASK_METADATA, b""))
    signature, graph = model.signatures[0], model.main
    channels = [_image_channels(value) for value in graph.inputs]
    editor.declare_inputs(list(zip(signature.input_keys, channels, strict=True)))
    if roles := _detector_roles(detections or find_detections(model)):
        editor.declare_detections(roles)
    else:
        editor.declare_outputs(signature.output_keys)
    if description is not None:
        editor.describe(description)
    if mean is not None or std is not None:
        for position, normalization in _asked_normalizations(model, mean, std).items():
            editor.normalize(position, normalization.means, normalization.stds)
    if sample_rate is not None:
        editor.declare_audio(int(sample_rate))
    if vocabulary is not None:
        from tucano.backends.tflite.vocabulary import attach_vocabulary

        attach_vocabulary(model, editor, vocabulary, token_delimiter, bert_inputs)
    if labels is not None:
        _attach_labels(model, editor, labels, roles)
    model.metadata[TASK_METADATA] = editor.finish()


def normalizations(
    model: Model, mean: float | Sequence[float] | None, std: float | Sequence[float] | None
) -> dict[int, Normalization]:
    """By the input's position, what the metadata says once this mean and std are attached."""
    inputs = describe_metadata(model).get("inputs", [])
    found = {
        position: Normalization(tensor["mean"], tensor["std"])
        for position, tensor in enumerate(inputs if len(inputs) == len(model.main.inputs) else ())
        if len(tensor.get("mean", ())) == len(tensor.get("std", ())) > 0
    }
    if mean is None and std is None:
        return found
    return found | _asked_normalizations(model, mean, std)


def _asked_normalizations(
    model: Model, mean: float | Sequence[float] | None, std: float | Sequence[float] | None
) -> dict[int, Normalization]:
    means = np.ravel(0.0 if mean is None else mean).tolist()
    stds = np.ravel(1.0 if std is None else std).tolist()
    # The libraries want as many of the one as of the other.
    count = max(len(means), len(stds))
    means, stds = (values * count if len(values) == 1 else values for values in (means, stds))
    if not all(math.isfinite(v) and abs(v) < 1e38 for v in means + stds) or 0 in stds:
        raise UsageError("the input's mean and std must be finite, and the std not zero")
    inputs = model.main.inputs
    chosen = [i for i, value in enumerate(inputs) if is_image(value) or len(inputs) == 1]
    if not chosen:
        names = listing(value.name for value in inputs)
        raise UsageError(f"none of the inputs {names} is an image that could be normalized")
    for i in chosen:
        if len(means) != len(stds) or count not in (1, *(inputs[i].type.shape or ())[-1:]):
            cause = f"{len(means)} means and {len(stds)} stds do not fit {inputs[i].type}"
            if len(means) == len(stds) and leading_channel_axis(inputs[i]) is not None:
                raise UsageError(cause, "Add --channels-last.")
            raise UsageError(cause, "Give one number, or one for each channel.")
    return dict.fromkeys(chosen, Normalization(means, stds))


def is_image(value: Value) -> bool:
    """Whether it has rank 4, and one or three channels."""
    return _image_channels(value) is not None


def _image_channels(value: Value) -> int | None:
    match value.type.shape:
        case (_, _, _, int(channels)) if channels in COLOR_SPACE_BY_CHANNELS:
            return channels
    return None


def _detector_roles(detections: Detections | None) -> list[str]:
    """For each output of a detector, the name that the task libraries know it by."""
    return [role for _, role in sorted(zip(detections or (), DETECTOR_OUTPUTS, strict=False))]


def _attach_labels(model: Model, editor: MetadataEditor, path: Path, roles: list[str]) -> None:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise UsageError(f"the labels cannot be read: {error}", file=path) from error
    lines = [line.strip() for line in text.rstrip().split("\n")]
    outputs = model.main.outputs
    if roles:
        positions = [roles.index("category")]
    else:
        classes = [(value.type.shape or (None,))[-1] for value in outputs]
        # A blank line stands for a class without a name, unless that makes too many.
        if len(lines) not in classes:
            lines = [line for line in lines if line]
        positions = [i for i, count in enumerate(classes) if count == len(lines)]
    if not positions:
        shapes = listing(str(value.type.with_dtype(value.dtype)) for value in outputs)
        cause = f"there are {len(lines)} labels, but the outputs are {shapes}"
        raise UsageError(cause, "Give one line for each class, the background too.", file=path)
    # The vocabulary may come from a file of the same name.
    name = f"labels-{path.name}" if path.name in editor.vocabularies else path.name
    for position in positions:
        for old in editor.label(position, name, by_value=bool(roles)):
            if len(outputs) == 1:  # else another output may still use the file
                model.associated_files.pop(old, None)
    model.associated_files[name] = "".join(f"{line}\n" for line in lines).encode()
