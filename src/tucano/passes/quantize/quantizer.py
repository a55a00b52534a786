"""Follows a plan. With samples, it measures the result and holds that to a goal."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from tucano import ops
from tucano.errors import UsageError, in_words
from tucano.ir import Array, DType, Model, Note, Op
from tucano.passes.quantize import choices, trials
from tucano.passes.quantize.calibration import Calibration, has_state, observed_values
from tucano.passes.quantize.candidates import Candidate, Candidates
from tucano.passes.quantize.channel_scales import separate_for_int16
from tucano.passes.quantize.delegation import cut_notes
from tucano.passes.quantize.float_ops import float_notes, leave_unfit_ops
from tucano.passes.quantize.goal import Goal
from tucano.passes.quantize.instrumentation import Writer
from tucano.passes.quantize.logarithms import leave_logarithms_in_float
from tucano.passes.quantize.plan import Plan
from tucano.passes.quantize.prepare import prepare
from tucano.passes.quantize.preprocessing import leave_normalization_in_float
from tucano.passes.quantize.report import QuantizationReport
from tucano.passes.quantize.samples import Sample, SampleFile
from tucano.passes.quantize.weights_only import store_weights
from tucano.targets.litert import LiteRT

if TYPE_CHECKING:
    from tucano.passes.quantize.fitting import Fitting

_KEPT_SAMPLES = 16


class Quantizer:
    """A stage of the pipeline: call it on a legal float model, which it changes in place.

    `calibration` is the user's samples in any form that docs/quantization.md lists, or None.
    `write` writes the models that are run on them. Afterwards the plan has the reasons for what
    stayed in float, and with samples there is a `report`. Its layers get their effects on the
    outputs if `ranks` is set, or if the result is poor.
    """

    def __init__(
        self, plan: Plan, calibration: Any, target: LiteRT, write: Writer, goal: Goal | None = None
    ) -> None:
        self._goal = goal or Goal()
        self.plan, self._data, self._target, self._write = plan, calibration, target, write
        self.ranks = False
        # "layer" or "model" for a debug model, as `numeric_verify` describes them.
        self.numeric_verify: str | None = None
        # Those of a saved plan, which take the place of a search; afterwards, those that were made.
        self.choices: choices.Choices | None = None
        self.report: QuantizationReport | None = None
        self._steps: list[list[Op]] = []
        self.first_sample: list[Array] | None = None
        # A few from all over the calibration data, for a verification.
        self.kept_samples: list[Sample] = []

    def __call__(self, model: Model) -> None:
        prepare(model, self.plan, self._target, has_samples=self._data is not None)
        self.plan.check(model, self._target)
        if self.plan.integer_types:
            self._quantize_activations(model)
        else:
            self._quantize_weights(model)

    def locate_layers(self, result: Model) -> None:
        """Tie the report's layers to the operators of the model, once that is finished."""
        if self.report is not None:
            from tucano.passes.quantize.reporting import located

            self.report = located(self.report, self._steps, result)

    def _quantize_weights(self, model: Model) -> None:
        if _is_on_integers(model):
            message = f"the layers are quantized already, so {self.plan.default} leaves them alone"
            model.notes.append(Note("warning", message))
        elif self._data is not None:
            best = self._calibrated(model)
            model.notes += best.model.notes
            model.signatures = best.model.signatures
            return
        self._follow_choices(model)
        store_weights(model, {op: self.plan[op] for op in model.ops()}, self._target)

    def _quantize_activations(self, model: Model) -> None:
        if _is_on_integers(model):
            raise UsageError("the layers are quantized already", self._without_quantization())
        if self._data is not None:
            separate_for_int16(model, self.plan, self._target)
        leave_unfit_ops(model, self.plan, self._target)
        best = self._uncalibrated(model) if self._data is None else self._calibrated(model)
        if self.numeric_verify is not None:
            from tucano.passes.quantize.numeric_verify import add_numeric_verify

            add_numeric_verify(model, best, whole_model=self.numeric_verify == "model")
        model.notes += best.model.notes + float_notes(self.plan)
        model.notes += cut_notes(model, self.plan, self._target)
        model.signatures = best.model.signatures

    def _uncalibrated(self, model: Model) -> Candidate:
        plan = self.plan
        has_ranges = any(isinstance(op, ops.FakeQuant | ops.Dequantize) for op in model.ops())
        if not has_ranges and not plan.default_range:
            self._require_floats(model)
            needy = plan.default if plan.default.is_integer else plan.integer_types[0]
            remedy = "Give samples with --calibration."
            has_hybrids = not self._target.objection_to_precision(DType.FLOAT32, DType.INT8)
            if has_hybrids and plan.flags == ["--quantize"] and not plan.input_stats:
                remedy = "Give samples with --calibration, or use --quantize dynamic."
            raise UsageError(f"{needy} needs ranges, and the model has none", remedy)
        trials.spare_dense_scales_unmeasured(model, plan, self._target)
        self._follow_choices(model)
        return Candidates(model, plan, self._target, {}, {}).plain()

    def _follow_choices(self, model: Model) -> None:
        if self.choices is not None:
            choices.follow(self.choices, model, self.plan, self._target)

    def _without_quantization(self) -> str:
        return f"Leave {in_words(self.plan.flags)} out."

    def _require_floats(self, model: Model) -> None:
        if not observed_values(model, self.plan):
            cause = "the model has no float activations to quantize"
            raise UsageError(cause, self._without_quantization())

    def _calibrated(self, model: Model) -> Candidate:
        # A conversion without samples loads neither the fitting nor the search.
        from tucano.passes.quantize.fitting import Fitting
        from tucano.passes.quantize.search.effects import probed_values
        from tucano.passes.quantize.search.judge import compared_values

        self._require_floats(model)
        with TemporaryDirectory() as name:
            samples = SampleFile(Path(name, "samples"), self._data, model)
            self.first_sample = samples[0].inputs if samples[0].signature == 0 else None
            kept = samples.some_of(range(len(samples)), _KEPT_SAMPLES)
            self.kept_samples = [samples[i] for i in kept]
            indices, _ = samples.split(in_order=has_state(model))
            fitting = Fitting(model, self.plan, samples, indices, Path(name), self._write)
            fitting.smooth()
            observed = observed_values(model, self.plan)
            others = compared_values(model, self._goal), probed_values(model, self.plan)
            calibration = Calibration(model, observed, samples, Path(name), self._write, *others)
            with closing(calibration):
                calibration.observe(calibration.fitting)
                return self._best_candidate(model, calibration, fitting)

    def _best_candidate(
        self, model: Model, calibration: Calibration, fitting: Fitting
    ) -> Candidate:
        from tucano.passes.quantize.selection import Selection

        plan, statistics = self.plan, calibration.statistics
        if not plan.integer_only:
            for op, peak in calibration.cell_peaks.items():
                if peak > self._target.largest_cell_state:
                    plan.leave_in_float(op, "its cell state outgrows the integer kernel's")
            leave_normalization_in_float(model, plan, statistics)
            leave_logarithms_in_float(model, plan, statistics)
        source = Candidates(model, plan, self._target, statistics, calibration.cell_peaks, fitting)
        selection = Selection(
            model, plan, self._target, self._goal, calibration, source, self.choices
        )
        best, self.report, self._steps, self.choices = selection.run(ranks=self.ranks)
        return best


def _is_on_integers(model: Model) -> bool:
    layers = [op for op in model.ops() if isinstance(op, ops.Affine | ops.Cell)]
    return bool(layers) and all(op.data.type.quantization for op in layers)
