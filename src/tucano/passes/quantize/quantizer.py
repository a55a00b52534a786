"""Applies a scheme. With samples, it builds several integer models and keeps the best."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tucano import ops
from tucano.errors import UnsupportedError, UsageError
from tucano.ir import Array, DType, Model, Note, Op, Value
from tucano.passes.quantize import quality
from tucano.passes.quantize.calibration import Calibration, Variant
from tucano.passes.quantize.channel_scales import separate_for_int16
from tucano.passes.quantize.equalization import channel_gains
from tucano.passes.quantize.float16 import store_as_float16
from tucano.passes.quantize.integer import IntegerBuilder
from tucano.passes.quantize.layers import LARGEST_CELL_STATE
from tucano.passes.quantize.prepare import prepare
from tucano.passes.quantize.preprocessing import leave_normalization_in_float
from tucano.passes.quantize.probes import Writer
from tucano.passes.quantize.ranges import Ranges
from tucano.passes.quantize.samples import Sample, SampleFile
from tucano.passes.quantize.selection import Selection, real_operands, real_results
from tucano.passes.quantize.settings import Settings
from tucano.passes.quantize.statistics import Statistics
from tucano.passes.quantize.weights_only import DynamicRange
from tucano.targets.litert import LiteRT

# Variants are compared on as many samples as this many activations allow, within these bounds.
_COMPARED_ACTIVATIONS = 100_000_000
_COMPARED_SAMPLES = 12, 100
_TRACED_SAMPLES = 4
_LISTED_KINDS = 10
_KEPT_SAMPLES = 16


class Quantizer:
    """A stage of the pipeline. Afterwards it holds the report, and a sample to verify with."""

    def __init__(self, settings: Settings, calibration: Any, target: LiteRT, write: Writer) -> None:
        settings.check(calibrated=calibration is not None)
        self._settings, self._data, self._target = settings, calibration, target
        self._write = write
        self.report: quality.QuantizationReport | None = None
        self.first_sample: list[Array] | None = None
        # A few from all over the calibration data, for a verification.
        self.kept_samples: list[Sample] = []

    def __call__(self, model: Model) -> None:
        settings = self._settings
        prepare(model, integer=settings.is_integer)
        if not settings.is_integer and _is_on_integers(model):
            message = f"the layers are quantized already, so {settings.scheme} leaves them alone"
            model.notes.append(Note("warning", message))
        if settings.scheme == "float16":
            store_as_float16(model, settings)
        elif settings.scheme == "dynamic":
            DynamicRange(model, settings, self._target).apply()
        elif _is_on_integers(model):
            raise UsageError("the layers are quantized already", "Leave --quantize out.")
        else:
            if settings.activations is DType.INT16 and self._data is not None:
                separate_for_int16(model, settings, self._target)
            selection = Selection(model, settings)
            variant = (
                self._uncalibrated(selection) if self._data is None else self._calibrated(selection)
            )
            model.notes += _float_notes(selection)
            model.signatures = variant.model.signatures

    def _build(
        self,
        selection: Selection,
        ranges: Ranges,
        cell_peaks: Mapping[Op, float],
        corrections: Mapping[Value, Statistics],
    ) -> Variant | None:
        """None if the target lacks some of the integer ops, which then stay in float."""
        _require_integers(selection)
        builder = IntegerBuilder(selection, ranges, self._target, cell_peaks, corrections)
        variant = builder.build()
        problems = {
            old: why
            for new, old in builder.sources.items()
            if (why := self._target.objection_to_quantizing(new))
        }
        for op, reason in problems.items():
            selection.leave_in_float(op, reason)
        return None if problems else variant

    def _plain(
        self,
        selection: Selection,
        statistics: Mapping[Value, Statistics],
        cell_peaks: Mapping[Op, float],
    ) -> tuple[Ranges, Variant]:
        """Settles which ops can run on integers, and builds the model from minima and maxima."""
        while True:
            selection.leave_whole_formulas()
            ranges = Ranges(selection, statistics)
            chosen = [op for op in selection.model.ops() if op in selection.integer]
            unfit = {op: reason for op in chosen if (reason := _range_obstacle(op, ranges))}
            for op, reason in unfit.items():
                selection.leave_in_float(op, reason)
            if not unfit and (variant := self._build(selection, ranges, cell_peaks, {})):
                return ranges, variant

    def _uncalibrated(self, selection: Selection) -> Variant:
        ranged = (ops.FakeQuant, ops.Dequantize)
        if not (
            self._settings.default_range
            or any(isinstance(op, ranged) for op in selection.model.ops())
        ):
            cause = f"{self._settings.scheme} needs ranges, and the model has none"
            raise UsageError(cause, "Give samples with --calibration, or use --quantize dynamic.")
        return self._plain(selection, {}, {})[1]

    def _calibrated(self, selection: Selection) -> Variant:
        model, observed = selection.model, selection.observed()
        if not observed:
            raise UsageError(
                "the model has no float activations to quantize", "Leave --quantize out."
            )
        with TemporaryDirectory() as name:
            samples = SampleFile(Path(name, "samples"), self._data, model)
            self.first_sample = samples[0].inputs if samples[0].signature == 0 else None
            self.kept_samples = [samples[i] for i in samples.spread(_KEPT_SAMPLES)]
            with closing(
                Calibration(model, observed, samples, Path(name), self._write)
            ) as calibration:
                calibration.run()
                return self._best_variant(selection, calibration)

    def _best_variant(self, selection: Selection, calibration: Calibration) -> Variant:
        model, statistics, peaks = selection.model, calibration.statistics, calibration.cell_peaks
        for op, peak in peaks.items():
            if peak > LARGEST_CELL_STATE and not self._settings.integer_only:
                selection.leave_in_float(op, "its cell state outgrows the integer kernel's")
        leave_normalization_in_float(selection, statistics)
        plain, first = self._plain(selection, statistics, peaks)
        variants = {"minimum and maximum": first}
        for method, ranges in self._refinements(selection, statistics, plain).items():
            variants[method] = self._build(selection, ranges, peaks, statistics) or first

        outputs = [value for signature in model.signatures for value in signature.graph.outputs]
        # Confident probabilities hide errors that the logits under them still show.
        squashed = [
            y.producer for y in outputs if isinstance(y.producer, ops.Softmax | ops.Logistic)
        ]
        outputs += [op.x for op in squashed if op.x.producer]
        each = sum(s.count * len(s.low) for s in statistics.values()) / len(calibration.samples)
        count = min(
            max(int(_COMPARED_ACTIVATIONS / max(each, 1)), _COMPARED_SAMPLES[0]),
            _COMPARED_SAMPLES[1],
        )
        measured = calibration.signal_to_noise(list(variants.values()), outputs, count)
        # The mean of the ratios would let a good output hide a ruined one.
        scores = [min(r.values(), default=0) + sum(r.values()) / max(len(r), 1) for r in measured]
        best = scores.index(max(scores))
        method, variant = list(variants.items())[best]

        inner = [
            value for value in statistics if value.graph in selection.entries and value.producer
        ]
        (ratios,) = calibration.signal_to_noise([variant], inner, _TRACED_SAMPLES)
        self.report = quality.QuantizationReport(
            samples=len(calibration.samples),
            method=method,
            signal_to_noise=quality.output_ratios(model, measured[best]),
            layers=quality.layer_qualities(
                model, ratios, 6.0 * self._settings.activations.bits - 6
            ),
        )
        model.notes += quality.warnings(selection, plain, statistics, self.report)
        return variant

    def _refinements(
        self, selection: Selection, statistics: Mapping[Value, Statistics], plain: Ranges
    ) -> dict[str, Ranges]:
        """All of these also correct the biases for the rounding of the weights."""
        methods = {"corrected biases": plain}
        if self._settings.activations is DType.INT16:
            return methods
        methods["least-error ranges, corrected biases"] = Ranges(
            selection, statistics, clipping=True
        )
        if gains := channel_gains(selection, statistics):
            methods["equalized channels, corrected biases"] = Ranges(selection, statistics, gains)
            both = Ranges(selection, statistics, gains, clipping=True)
            methods["equalized channels, least-error ranges, corrected biases"] = both
        return methods


def _is_on_integers(model: Model) -> bool:
    layers = [op for op in model.ops() if isinstance(op, ops.Affine | ops.Cell)]
    return bool(layers) and all(op.data.type.quantization for op in layers)


def _range_obstacle(op: Op, ranges: Ranges) -> str:
    adds = isinstance(op, ops.Add | ops.Sub)
    values = [op.output] if isinstance(op, ops.FakeQuant) else real_operands(op) + real_results(op)
    grids = [
        ranges.of(value)
        for value in values
        if (adds or value.constant is None) and not isinstance(value.producer, ops.StateTensor)
    ]
    scales = [grid.scale.item() for grid in grids if grid]
    if len(scales) < len(grids):
        return "its range is unknown or infinite"
    # Past this, one step of an operand is the result's whole range, and the kernel may abort.
    coarse = adds and max(scales) > 255 * scales[-1]
    return "its operands are far coarser than its result" * coarse


def _float_kinds(floats: Mapping[Op, str]) -> list[tuple[str, str]]:
    """A line for each kind of op and reason, with a node."""
    counts = Counter((op.name, reason) for op, reason in floats.items())
    nodes = {(op.name, reason): op.label for op, reason in reversed(list(floats.items()))}
    return [(f"{count} {key[0]}: {key[1]}", nodes[key]) for key, count in counts.items()]


def _float_notes(selection: Selection) -> list[Note]:
    return [
        Note("notice", f"in float, {line}", node) for line, node in _float_kinds(selection.floats)
    ]


def _require_integers(selection: Selection) -> None:
    floats = {op: why for op, why in selection.floats.items() if op not in selection.excused}
    if selection.settings.integer_only and floats:
        lines = [f"  {line} (node {node!r})" for line, node in _float_kinds(floats)]
        cause = "\n".join(["these ops cannot run on integers:", *lines[:_LISTED_KINDS]])
        raise UnsupportedError(cause, "Leave --integer-only out, or allow them with --keep-float.")
