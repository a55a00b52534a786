"""`tucano.convert`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tucano import pipeline
from tucano.api.collector import collector_paused
from tucano.api.footprint import FootprintSettings, arena_notices, planned_arena
from tucano.api.metadata import MetadataSettings
from tucano.api.outputs import Outputs, PathLike, write_plan
from tucano.api.settings import (
    QuantizationSettings,
    Settings,
    TargetSettings,
    VerificationSettings,
)
from tucano.api.sources import import_options, model_file, read_source
from tucano.api.summary import ModelInfo, messages, summarize, summarize_source
from tucano.api.transformation import transform
from tucano.backends.backend import WriteOptions
from tucano.errors import UsageError, context
from tucano.frontends.source import Source
from tucano.ir import Model
from tucano.targets.registry import find_target

if TYPE_CHECKING:
    from tucano.api.verification import Verification
    from tucano.passes.quantize import QuantizationReport, Quantizer


@dataclass(frozen=True, kw_only=True)
class Conversion:
    """What a conversion did. `data` holds the result if no target was named."""

    source: ModelInfo
    result: ModelInfo
    warnings: list[str]
    notices: list[str]
    data: bytes | None = None
    # The bytes of tensor arena that the result needs, if it is made for Micro.
    arena: int | None = None
    quantization: QuantizationReport | None = None
    # What `save_plan` writes. The argument `plan` takes it back.
    plan: dict[str, Any] | None = None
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
    channels_last: bool | Sequence[str] = False,
    weights: PathLike | None = None,
    lora_scale: float | None = None,
    lambda_tf: int | None = None,
    keep: Mapping[str, str] | Sequence[str] | None = None,
    optimize: bool = True,
    target_runtime: str | None = None,
    fuse_recurrent: bool = False,
    allow_custom_ops: bool = False,
    allow_flex_ops: bool = False,
    max_arena: int | str | None = None,
    strip: bool = False,
    sparse: bool = False,
    quantize: str | None = None,
    calibration: Any = None,
    plan: PathLike | Mapping[str, Any] | None = None,
    save_plan: PathLike | None = None,
    min_snr: float | str | None = "auto",
    metric: Callable[..., float] | None = None,
    min_metric: float | None = None,
    widen: bool = True,
    io_type: str | tuple[str, str] | None = None,
    integer_only: bool = False,
    keep_float: Sequence[str] = (),
    per_channel: bool = True,
    per_channel_dense: bool = True,
    input_stats: Mapping[str, tuple[float, float]] | None = None,
    default_range: tuple[float, float] | None = None,
    fake_quant: bool = True,
    numeric_verify: str | None = None,
    description: str | None = None,
    labels: PathLike | None = None,
    input_mean: Sequence[float] | None = None,
    input_std: Sequence[float] | None = None,
    sample_rate: int | None = None,
    vocabulary: PathLike | None = None,
    token_delimiter: str | None = None,
    bert_inputs: Sequence[str] | None = None,
    verify: bool = False,
    data: Any = None,
    tolerance: float | None = None,
    report: PathLike | None = None,
    dump_ir: PathLike | None = None,
) -> Conversion:
    """Convert a model: a path, a file's bytes, or a live object of Keras, TensorFlow or JAX.

    The arguments are the flags of `tucano convert`; docs/reference.md describes them. The target
    is written whole or not at all. Raises a `TucanoError` that says why a model was refused.
    """
    settings = Settings(
        outputs=Outputs(target, to, report, dump_ir, save_plan),
        targeting=TargetSettings(
            find_target(target_runtime, custom_ops=allow_custom_ops, flex_ops=allow_flex_ops),
            is_named=target_runtime is not None,
            optimize=optimize,
            fuse_recurrent=fuse_recurrent,
            feedback=feedback or {},
        ),
        reading=import_options(
            inputs,
            outputs,
            constants,
            signatures,
            tags,
            composites,
            channels_last,
            weights,
            lora_scale,
            lambda_tf,
            keep=keep,
        ),
        quantization=QuantizationSettings(
            quantize,
            plan=plan,
            calibration=calibration,
            min_snr=min_snr,
            metric=metric,
            min_metric=min_metric,
            widen=widen,
            io_type=io_type,
            integer_only=integer_only,
            keep_float=keep_float,
            per_channel=per_channel,
            per_channel_dense=per_channel_dense,
            input_stats=input_stats or {},
            default_range=default_range,
            fake_quant=fake_quant,
            numeric_verify=numeric_verify,
            saves_plan=save_plan is not None,
        ),
        footprint=FootprintSettings(max_arena, strip, sparse),
        metadata=MetadataSettings(
            description,
            labels,
            input_mean,
            input_std,
            sample_rate=sample_rate,
            vocabulary=vocabulary,
            token_delimiter=token_delimiter,
            bert_inputs=bert_inputs,
        ),
        verification=VerificationSettings(verify, data, tolerance),
    )
    with (
        collector_paused(),
        settings.quantization.interpreter_started(),
        model_file(source) as path,
        settings.outputs.staged_result() as result,
        context(file=path),
    ):
        return _convert(read_source(path, settings.import_options()), result, settings)


def _convert(source: Source, result: Path, settings: Settings) -> Conversion:
    model, outputs = source.model, settings.outputs
    outputs.require_apart(source, settings.input_arguments())
    before = summarize_source(source)
    quantizer = verification = None
    if stored := _copy_if_finished(source, result, settings):
        model, operators = stored, source.operators
    else:
        quantizer = transform(model, settings)
        if settings.verification.is_asked and settings.footprint.strip:
            # The comparison pairs tensors by the names that the result will lack.
            _write(model, result, settings, strip=False)
            verification = _verify(source, result, settings, quantizer)
        operators = _write(model, result, settings, strip=settings.footprint.strip)
        verification = verification or _verify(source, result, settings, quantizer)
    arena = planned_arena(model)
    notices = settings.targeting.litert.instructions(model) + arena_notices(model, arena)
    quantization = quantizer.report if quantizer else None
    runs_result = settings.target if outputs.backend.is_runnable else None
    plan = _plan_entries(quantizer) if quantizer else None
    if settings.footprint.strip:
        model.signatures = [model.signatures[0]._replace(key=None)]
    after = summarize(model, outputs.backend.format, result, operators, runs_result)
    after = replace(after, bytes=outputs.backend.model_bytes(result) or after.bytes)
    if outputs.report is not None:
        from tucano.api.page import write_page
        from tucano.backends.report.subject import File, Subject

        name = outputs.destination.name if outputs.destination else f"{after.format} in memory"
        subject = Subject(
            File(name, after.format, after.bytes),
            runs_result,
            source=File(source.path.name, before.format, before.bytes),
            scheme=settings.quantization.scheme,
            flags=settings.quantization.flags + settings.footprint.flags,
            quantization=quantization,
            notices=notices,
        )
        write_page(model, subject, outputs.report)
    if plan and outputs.plan is not None:
        write_plan(plan, outputs.plan)
    return Conversion(
        source=before,
        result=after,
        warnings=messages(model, "warning"),
        notices=messages(model, "notice") + notices,
        data=result.read_bytes() if outputs.destination is None else None,
        arena=arena,
        quantization=quantization,
        plan=plan,
        verification=verification,
    )


def _plan_entries(quantizer: Quantizer) -> dict[str, Any]:
    from tucano.passes.quantize.plan_file import plan_entries

    return plan_entries(quantizer.plan, quantizer.choices)


def _copy_if_finished(source: Source, result: Path, settings: Settings) -> Model | None:
    """Pass on a file that a device's own tools have finished, and return it as it is stored."""
    model = source.model
    if not (model.bound_by or model.has_memory_plan or model.is_compressed):
        return None
    from tucano.api.copying import copy_finished

    return copy_finished(source, result, settings)


def _write(model: Model, result: Path, settings: Settings, *, strip: bool) -> Mapping[str, int]:
    if settings.footprint.strip and len(model.entries()) > 1:
        cause = f"the model has {len(model.signatures)} signatures, and --strip would leave one"
        raise UsageError(cause, "Choose it with --signature.")
    options = WriteOptions(
        settings.target,
        fake_quant=settings.quantization.fake_quant,
        allow_custom_ops=settings.targeting.litert.custom_ops,
        strip=strip,
    )
    with pipeline.in_stage("write"):
        return settings.outputs.backend.write(model, result, options)


def _verify(
    source: Source, result: Path, settings: Settings, quantizer: Quantizer | None
) -> Verification | None:
    if not settings.verification.is_asked:
        return None
    from tucano.api.verification import verify_conversion

    return verify_conversion(
        source,
        result,
        settings.outputs.backend,
        data=settings.verification.data,
        tolerance=settings.verification.tolerance,
        samples=quantizer.kept_samples if quantizer else [],
        flags=settings.verification.flags,
    )
