"""Makes a model what is to be written: the user's edits, the pipeline, then the metadata."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from tucano import pipeline
from tucano.api.settings import Settings
from tucano.backends.tflite import TFLiteBackend
from tucano.formats.tflite.schema import TASK_METADATA
from tucano.ir import Model
from tucano.rewrite.interface import encode_inputs, feed_back

if TYPE_CHECKING:
    from tucano.api.apps import App
    from tucano.api.pixels import Pixels
    from tucano.passes.quantize import Quantizer


def transform(model: Model, settings: Settings) -> Quantizer | None:
    """Change the model in place. Returns the quantizer if one ran, which has a report."""
    twins = model.drop_twins()
    _feed_back(model, settings)
    app, pixels = _app(model, settings), _pixels(model, settings)
    range_check = settings.quantization.range_check(settings.targeting.litert)
    quantizer = settings.quantization.quantizer(settings.targeting.litert, pixels)
    if encoding := settings.quantization.input_encoding:
        encode_inputs(model, stats=encoding.stats, dtype=encoding.dtype)
    # The writers for TensorFlow leave them out by themselves, along with those that they would add.
    if not settings.quantization.fake_quant and not settings.target.has_tensorflow_ops:
        from tucano.rewrite.fake_quant import drop_fake_quant

        drop_fake_quant(model)
    if quantizer is not None:
        quantizer.ranks = settings.outputs.report is not None
        quantizer.numeric_verify = settings.quantization.numeric_verify
    try:
        _run_stages(model, settings, quantizer, range_check, app)
    finally:  # samples in other units are also the cause of a goal that is missed
        if pixels is not None and quantizer is not None:
            pixels.check_sample(quantizer.first_sample)
    if quantizer is not None:
        quantizer.locate_layers(model)
    if pixels is not None:
        pixels.check_result()
    if app is not None:
        app.finish()
    if model.dropped_twins:
        model.add_twins(twins)
    return quantizer


def _feed_back(model: Model, settings: Settings) -> None:
    targeting = settings.targeting
    if not targeting.feedback:
        return
    if targeting.litert.static_shapes:
        from tucano.passes.legalize.static_shapes import fix_batch

        fix_batch(model, targeting.litert)  # a variable needs a fixed shape
    feed_back(model, targeting.feedback, visible=settings.reading.outputs)


def _app(model: Model, settings: Settings) -> App | None:
    """None unless the result has metadata for apps."""
    has_metadata = settings.metadata.is_given or TASK_METADATA in model.metadata
    if not (has_metadata and isinstance(settings.outputs.backend, TFLiteBackend)):
        return None
    from tucano.api.apps import App

    return App(model, settings.metadata)


def _pixels(model: Model, settings: Settings) -> Pixels | None:
    """None unless the result's metadata may state how images are normalized."""
    mean, std = settings.metadata.input_mean, settings.metadata.input_std
    may_normalize = mean is not None or std is not None or model.metadata
    if not (may_normalize and isinstance(settings.outputs.backend, TFLiteBackend)):
        return None
    from tucano.api.pixels import Pixels

    return Pixels(model, mean, std)


def _run_stages(
    model: Model,
    settings: Settings,
    quantizer: Quantizer | None,
    range_check: Callable[[Model], None] | None,
    app: App | None,
) -> None:
    targeting, outputs = settings.targeting, settings.outputs
    is_drawn_as_read = not (outputs.backend.is_runnable or quantizer or targeting.is_named)
    stages = [] if is_drawn_as_read else pipeline.stages_for(settings.target)
    stage_settings = pipeline.Settings(
        settings.target,
        optimize=targeting.optimize,
        # An integer loop loses accuracy.
        fuse_recurrent=targeting.fuse_recurrent or settings.quantization.integer_only,
        quantizer=quantizer,
        range_check=range_check,
        single_graph=app is not None and app.needs_single_graph,
        max_arena=settings.footprint.max_arena,
        sparse=settings.footprint.sparse,
        quantization_plan=quantizer.plan if quantizer else None,
    )
    pipeline.run_stages(stages, model, stage_settings, outputs.dump)
