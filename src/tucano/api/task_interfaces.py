"""Gives a model that gets metadata the types and shapes in which the task libraries feed and read.

The values stay the same: only casts, reshapes and an unread input are added.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from tucano import ops
from tucano.api.metadata import MetadataSettings
from tucano.errors import UsageError, listing, shell_word
from tucano.formats.tflite.metadata import BERT_INPUTS
from tucano.ir import DType, Model, Note, TensorType, Value
from tucano.ops import Builder
from tucano.passes.legalize.static_shapes import fix_batch
from tucano.rewrite.detectors import Detections, find_detections
from tucano.targets.litert import LiteRT


def fit_interface(model: Model, metadata: MetadataSettings, *, rounds_classes: bool) -> bool:
    """Returns whether its keys have changed, or the type or rank of an input or an output."""
    detections = find_detections(model)
    # They feed one clip or text at a time, and a loop is written out by its sizes.
    is_plain_image = metadata.sample_rate is None and metadata.vocabulary is None and not detections
    needs_sizes = not is_plain_image or any(isinstance(op, ops.While) for op in model.ops())
    if needs_sizes and needs_single_graph(model, metadata) and _has_only_batch_open(model):
        fix_batch(model, LiteRT())
    notes = len(model.notes)
    if needs_single_graph(model, metadata):
        _keep_one_key(model)
    if metadata.sample_rate is not None:
        _fit_audio(model)
    if metadata.vocabulary is not None:
        _complete_bert_inputs(model)
        _fit_tokens(model, metadata.text_flags)
    if detections is not None:
        _fit_detections(model, detections, rounds_classes)
    return len(model.notes) > notes


def needs_single_graph(model: Model, metadata: MetadataSettings) -> bool:
    """Whether it is meant for a classifier or a detector, which refuse a model with subgraphs."""
    stated = metadata.sample_rate, metadata.vocabulary, metadata.input_mean, metadata.input_std
    return any(value is not None for value in stated) or find_detections(model) is not None


def _keep_one_key(model: Model) -> None:
    """MediaPipe finds no signature among several, even if they are one function."""
    twins = model.twins()
    if len(twins) == len(model.signatures) > 1 and len(set(twins.values())) == 1:
        key = "serving_default" if "serving_default" in twins else next(iter(twins))
        model.signatures = [model.signatures[0]._replace(key=key)]
        _note(model, f"only the signature {key!r} is kept, as the task libraries need")


def _has_only_batch_open(model: Model) -> bool:
    shapes = [x.type.shape for graph in model.entries() for x in graph.inputs]
    return all(shape and all(isinstance(n, int) for n in shape[1:] or shape) for shape in shapes)


def _fixed_sizes(value: Value, key: str) -> list[int]:
    """Those of an input, whose open batch counts as 1."""
    shape = value.type.shape or ()
    if len(shape) > 1 and not isinstance(shape[0], int):
        shape = (1, *shape[1:])
    if not shape or len(sizes := [n for n in shape if isinstance(n, int)]) < len(shape):
        example = ",".join(str(n) if isinstance(n, int) else "LENGTH" for n in shape) or "1,LENGTH"
        cause = f"the task libraries need a fixed length, and {key!r} is {value.type}"
        raise UsageError(cause, f"Fix it with --input {shell_word(f'{key}={example}')}.")
    return sizes


def _fit_audio(model: Model) -> None:
    """They feed [1, samples]. MediaPipe mixes channels into one, and fails on a model of more."""
    keys = model.signatures[0].input_keys
    if len(keys) != 1:
        cause = f"an audio model has one input, and this one has {listing(keys)}"
        raise UsageError(cause, "Bind the others with --const, or keep state with --feedback.")
    (key,), (value,) = keys, model.main.inputs
    sizes = _fixed_sizes(value, key)
    if (length := math.prod(sizes)) != max(sizes):
        cause = f"{key!r} is {value.type}, and the task libraries feed a waveform of one channel"
        raise UsageError(cause, "Start the model with such a waveform, or leave --sample-rate out.")
    if sizes not in ([length], [1, length]):
        fed = value.type.with_shape((1, length))
        _retype_input(model, 0, fed, lambda b, x: b.reshape(x, sizes))


def _fit_tokens(model: Model, flags: str) -> None:
    """They feed int32, where PyTorch takes int64 and Keras takes floats by default."""
    keys, inputs = model.signatures[0].input_keys, model.main.inputs
    are_ids = all(
        len(x.type.shape or ()) == 2 and x.dtype.kind in "biuf" and not x.type.quantization
        for x in inputs
    )
    if len(inputs) not in (1, 3) or not are_ids:
        found = ", ".join(f"{key!r}: {x.type}" for key, x in zip(keys, inputs, strict=True))
        cause = (
            "a tokenizer feeds one input of [1, length], or BERT's ids, mask and segments,"
            f" and the model has {found}"
        )
        raise UsageError(cause, f"Leave {flags} out, and make the tokens in the app.")
    if len(inputs) == 1:
        _fixed_sizes(inputs[0], keys[0])
    for position, value in enumerate(inputs):
        if value.dtype is not DType.INT32:
            _retype_input(
                model, position, value.type.with_dtype(DType.INT32), _cast_to(value.dtype)
            )


def _complete_bert_inputs(model: Model) -> None:
    """They feed all three, where DistilBERT has no segments and Keras-BERT no mask."""
    from tucano.backends.tflite.vocabulary import bert_role

    keys, graph = model.signatures[0].input_keys, model.main
    roles = list(map(bert_role, keys))
    lacking = [role for role in BERT_INPUTS if role not in roles]
    if len(model.signatures) == len(lacking) == 1 and len(keys) == 2 and "ids" in roles:
        (key,), ids = lacking, graph.inputs[roles.index("ids")]
        graph.add_input(ids.type.with_dtype(DType.INT32), key)
        model.signatures = [model.signatures[0]._replace(input_keys=[*keys, key])]
        _note(model, f"the input {key!r} is added and never read, as the task libraries feed it")


def _cast_to(dtype: DType) -> Callable[[Builder, Value], Value]:
    return lambda b, x: b.cast(x, dtype)


def _retype_input(
    model: Model, position: int, type: TensorType, restore: Callable[[Builder, Value], Value]
) -> None:
    graph, key = model.main, model.signatures[0].input_keys[position]
    value = graph.inputs[position]
    _note(model, f"the input {key!r} becomes {type}, as the task libraries feed it")
    uses, value.type = list(value.uses), type
    with Builder(graph, model.notes) as b:
        b.move_before(graph.end.next)
        restored = restore(b, value)
    for user, operand in uses:
        user.set_input(operand, restored)


def _fit_detections(model: Model, detections: Detections, rounds_classes: bool) -> None:
    graph, keys = model.main, model.signatures[0].output_keys
    with Builder(graph, model.notes) as b:
        for position in detections.classes, detections.number:
            value = graph.outputs[position]
            b.origins = (value.label,)
            if value.dtype is not DType.FLOAT32 and value.type.quantization is None:
                graph.end.set_input(position, b.cast(value, DType.FLOAT32))
                message = f"the output {keys[position]!r} becomes float32"
                _note(model, f"{message}, as the task libraries read it")
            elif rounds_classes and not isinstance(value.producer, ops.DetectionPostProcess):
                # They truncate, so a quantized 2.99 would be the wrong class.
                graph.end.set_input(position, b.add(ops.Round(value)))


def _note(model: Model, message: str) -> None:
    model.notes.append(Note("notice", message))
