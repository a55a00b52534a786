"""`tucano.convert`."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from tucano import pipeline
from tucano.api.collector import collector_paused
from tucano.api.formats import target_format
from tucano.api.outputs import carry_assets, require_apart, require_replaceable
from tucano.api.sources import as_list, import_options, model_file, operator_counts, read_source
from tucano.api.summary import ModelInfo, summarize
from tucano.errors import UsageError, context
from tucano.files import staged
from tucano.ir import DType, Model
from tucano.pipeline import in_stage
from tucano.rewrite.interface import encode_inputs, feed_back
from tucano.targets.litert import LiteRT
from tucano.targets.registry import find_target
from tucano.targets.tensorflow import TensorFlow

if TYPE_CHECKING:
    from tucano.api.pixels import Pixels
    from tucano.api.verification import Verification
    from tucano.passes.quantize import QuantizationReport, Quantizer, Settings

PathLike: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Conversion:
    """What a conversion did. `data` holds the result if no target was named."""

    source: ModelInfo
    result: ModelInfo
    warnings: list[str]
    notices: list[str]
    data: bytes | None = None
    quantization: QuantizationReport | None = None
    verification: Verification | None = None


def convert(
    source: object,
    target: PathLike | None = None,
    *,
    to: str | None = None,
    inputs: Mapping[str, Sequence[int | None] | None] | Sequence[str] | None = None,
    outputs: Sequence[str] = (),
    constants: Mapping[str, Any] | None = None,
    signatures: Sequence[str] = (),
    tags: Sequence[str] | None = None,
    feedback: Mapping[str, str] | None = None,
    composites: Sequence[Any] = (),
    keep: Mapping[str, str] | Sequence[str] | None = None,
    optimize: bool = True,
    target_runtime: str | None = None,
    fuse_recurrent: bool = False,
    allow_custom_ops: bool = False,
    allow_flex_ops: bool = False,
    quantize: str | None = None,
    calibration: Any = None,
    io_type: str | tuple[str, str] | None = None,
    integer_only: bool = False,
    keep_float: Sequence[str] = (),
    per_channel: bool = True,
    input_stats: Mapping[str, tuple[float, float]] | None = None,
    default_range: tuple[float, float] | None = None,
    fake_quant: bool = True,
    description: str | None = None,
    labels: PathLike | None = None,
    input_mean: Sequence[float] | None = None,
    input_std: Sequence[float] | None = None,
    verify: bool = False,
    data: Any = None,
    tolerance: float | None = None,
    report: PathLike | None = None,
    dump_ir: PathLike | None = None,
) -> Conversion:
    """Convert a model: a path, a file's bytes, or a live Keras model, tf.function or tf.Module.

    The arguments are the flags of `tucano convert`; docs/reference.md describes them. The target
    is written whole or not at all. Raises a `TucanoError` that says why a model was refused.
    """
    destination = None if target is None else Path(target)
    format = target_format(destination, to)
    lite = format in ("tflite", "c_array")
    runtime = find_target(target_runtime, custom_ops=allow_custom_ops, flex_ops=allow_flex_ops)
    options = import_options(inputs, outputs, constants, signatures, tags, composites, keep)
    for_tensorflow = format in ("graphdef", "saved_model")
    options = options._replace(target=TensorFlow() if for_tensorflow else runtime, scheme=quantize)
    dump = None if dump_ir is None else Path(dump_ir)
    attaching = description or labels or input_mean is not None or input_std is not None
    encoded_inputs = None
    if input_stats and quantize in (None, "float16", "dynamic"):
        encoded_inputs = partial(encode_inputs, stats=input_stats, dtype=_input_dtype(io_type))
        input_stats = io_type = None
    tuned = calibration is not None or io_type or integer_only or keep_float or default_range
    if quantize is None and tuned:
        raise UsageError("quantization options were given without a scheme", "Add --quantize.")
    if feedback and options.outputs:
        sources = [name for name in feedback.values() if name not in options.outputs]
        options = options._replace(outputs=[*options.outputs, *sources])
    if not verify and (data is not None or tolerance is not None):
        raise UsageError("--data and --tolerance serve only a verification", "Add --verify.")
    if verify and feedback:
        raise UsageError(
            "with feedback the result has other inputs than the source", "Verify without it."
        )
    if options.target.has_tensorflow_ops and (quantize or target_runtime or attaching):
        raise UsageError("quantization, metadata and target runtimes apply only to .tflite")
    if verify and format == "dot":
        raise UsageError("a drawing cannot be verified", "Leave --verify out.")
    settings = None
    if quantize is not None:
        from tucano.passes.quantize import Settings

        settings = Settings(
            quantize, io_type, integer_only, as_list(keep_float), per_channel,
            input_stats or {}, default_range,
        )  # fmt: skip
        settings.check(calibrated=calibration is not None)

    with (
        collector_paused(),
        model_file(source) as path,
        _output(destination, format) as out,
        context(file=path),
    ):
        read = read_source(path, options)
        others = [calibration, labels, data, *as_list(composites)]
        require_apart(read, others, target=destination, format=format, extra=report, dump=dump)
        model, before = read.model, summarize(read.model, read.format, path, read.operators)
        if model.bound_by or model.has_memory_plan or model.is_compressed:
            from tucano.api.copying import model_to_copy

            changed = bool(feedback or quantize or encoded_inputs or attaching or not fake_quant)
            if stored := model_to_copy(read, format, runtime, changed):
                notices = _copy(stored, path, out, format, runtime, report, dump)
                return Conversion(
                    source=before,
                    result=summarize(stored, format, out, read.operators),
                    warnings=[],
                    notices=notices,
                    data=out.read_bytes() if destination is None else None,
                )
        if feedback and runtime.has_static_arena:
            from tucano.passes.legalize.static_shapes import fix_batch

            fix_batch(model)  # a variable needs a fixed shape
        if feedback:
            feed_back(model, feedback, visible=as_list(outputs))
        pixels = _pixels(model, input_mean, input_std) if lite else None
        quantizer = None if settings is None else _quantizer(settings, calibration, runtime, pixels)
        if encoded_inputs:
            encoded_inputs(model)
        if not fake_quant and not options.target.has_tensorflow_ops:
            _drop_fake_quant(model)
        if lite or quantize or target_runtime:
            # An integer loop loses accuracy.
            work = pipeline.Settings(runtime, optimize, fuse_recurrent or integer_only, quantizer)
            pipeline.run_stages(pipeline.TO_TFLITE, model, work, dump)
        else:
            stages = pipeline.TO_TENSORFLOW if options.target.has_tensorflow_ops else []
            pipeline.run_stages(stages, model, pipeline.Settings(TensorFlow(), optimize), dump)
        if pixels is not None:
            pixels.check(quantizer.first_sample if quantizer else None)
        if attaching:
            from tucano.backends.tflite.metadata import attach_metadata

            label_file = None if labels is None else Path(labels)
            attach_metadata(
                model, description=description, labels=label_file, mean=input_mean, std=input_std
            )
        with in_stage("write"):
            operators = _write(model, out, format, fake_quant, allow_custom_ops)
        after = summarize(model, format, out, operators)

        verification = None
        if verify:
            from tucano.api.verification import verify_conversion

            samples = quantizer.kept_samples if quantizer else []
            verification = verify_conversion(read, model, out, format, data, tolerance, samples)
        notices = _messages(model, "notice") + _target_notices(model, runtime)
        quantization = quantizer.report if quantizer else None
        if report is not None:
            _write_report(model, Path(report), path.name, quantization)
        return Conversion(
            source=before,
            result=after,
            warnings=_messages(model, "warning"),
            notices=notices,
            data=out.read_bytes() if destination is None else None,
            quantization=quantization,
            verification=verification,
        )


def _copy(
    model: Model,
    source: Path,
    out: Path,
    format: str,
    target: LiteRT,
    report: PathLike | None,
    dump: Path | None,
) -> list[str]:
    """Returns the notices. The arena's size is left to the tool that planned it."""
    from tucano.api.copying import write_copy

    write_copy(source, out, format)
    pipeline.run_stages([], model, pipeline.Settings(target), dump)
    if report is not None:
        _write_report(model, Path(report), source.name, None)
    return _messages(model, "notice") + target.instructions(model)


def _write_report(
    model: Model, path: Path, title: str, quantization: QuantizationReport | None
) -> None:
    from tucano.backends.report import write_report

    with staged(path) as page:
        write_report(model, page, title=title, quantization=quantization)


def _pixels(
    model: Model, mean: Sequence[float] | None, std: Sequence[float] | None
) -> Pixels | None:
    if mean is None and std is None and not model.metadata:
        return None
    from tucano.api.pixels import Pixels

    return Pixels(model, mean, std)


def _quantizer(
    settings: Settings, calibration: Any, target: LiteRT, pixels: Pixels | None
) -> Quantizer:
    from tucano.backends.tflite.writer import write_tflite
    from tucano.passes.quantize import Quantizer

    if pixels is not None:
        stats = pixels.input_stats(settings.io_types[0], settings.input_stats)
        settings = settings._replace(input_stats=stats)
    return Quantizer(settings, calibration, target, write_tflite)


def _input_dtype(io_type: str | tuple[str, str] | None) -> DType:
    """Of a float model's encoded inputs."""
    for dtype in DType.UINT8, DType.INT8:
        if (io_type or "uint8") in (str(dtype), (str(dtype), "float32")):
            return dtype
    raise UsageError("a float model takes encoded inputs only as uint8 or int8, and gives floats")


@contextmanager
def _output(destination: Path | None, format: str) -> Iterator[Path]:
    if destination is not None:
        require_replaceable(destination, format)
        with staged(destination) as path:
            yield path
            if format == "saved_model":
                carry_assets(destination, path)
        return
    if format in ("saved_model", "c_array"):
        raise UsageError(f"a {format} is several files", "Name a target path.")
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as folder:
        yield Path(folder, "result")


def _drop_fake_quant(model: Model) -> None:
    from tucano.ops import FakeQuant

    for graph in model.graphs():
        for op in graph:
            if isinstance(op, FakeQuant):
                op.output.replace_uses(op.x)
                graph.erase(op)


def _write(
    model: Model, path: Path, format: str, fake_quant: bool, allow_custom_ops: bool
) -> Mapping[str, int]:
    """Returns how often each operator or node occurs in the result."""
    if format in ("graphdef", "saved_model"):
        from tucano.backends.tensorflow.write import write_graph_def, write_saved_model

        write: Callable[..., Mapping[str, int]] = write_saved_model
        if format == "graphdef":
            write = partial(write_graph_def, text=path.suffix.lower() == ".pbtxt")
        return write(model, path, fake_quant=fake_quant, allow_custom_ops=allow_custom_ops)
    if format == "dot":
        from tucano.backends.report.dot import format_dot

        path.write_text(format_dot(model), encoding="utf-8")
    elif format == "c_array":
        from tucano.backends.c_array import write_c_array

        binary = path.with_name(f"{path.name}.tflite")
        _write(model, binary, "tflite", fake_quant, allow_custom_ops)
        write_c_array(binary, path)
        binary.unlink()
    else:
        from tucano.backends.tflite.writer import write_tflite

        with open(path, "w+b") as file:
            write_tflite(model, file)
    return operator_counts(model)


def _messages(model: Model, kind: str) -> list[str]:
    """Each message once, with its first node."""
    notes = [note for note in model.notes if note.kind == kind]
    counts = Counter(note.message for note in notes)
    nodes = {note.message: note.node for note in reversed(notes)}
    return [
        f"{message} (node {nodes[message]!r}{f' and {count - 1} more' * (count > 1)})"
        if nodes[message]
        else message
        for message, count in counts.items()
    ]


def _target_notices(model: Model, target: LiteRT) -> list[str]:
    notices = target.instructions(model)
    if target.has_static_arena:
        from tucano.passes.memory.arena import arena_estimate

        notices.append(f"the tensor arena needs about {arena_estimate(model):,} bytes")
    return notices
