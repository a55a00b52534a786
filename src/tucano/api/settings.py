"""The arguments of `convert`, in groups. Each group refuses what does not fit as it is made."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tucano.api.footprint import FootprintSettings
from tucano.api.metadata import MetadataSettings
from tucano.api.outputs import Outputs, PathLike
from tucano.api.sources import as_list
from tucano.errors import UsageError, in_words
from tucano.frontends.options import FLOAT_SCHEMES, ImportOptions
from tucano.ir import DType, Model
from tucano.targets.litert import LiteRT
from tucano.targets.target import Target

if TYPE_CHECKING:
    from tucano.api.pixels import Pixels
    from tucano.passes import quantize
    from tucano.passes.quantize.plan_file import GivenPlan


class TargetSettings(NamedTuple):
    """What the model is fitted to, and how."""

    # The target of `--target-runtime`, or today's LiteRT unless one `is_named`.
    litert: LiteRT
    is_named: bool
    optimize: bool
    fuse_recurrent: bool
    # For each input that becomes a variable, the output that is kept in it.
    feedback: Mapping[str, str]


class InputEncoding(NamedTuple):
    """The integer inputs of a model that computes in float."""

    stats: Mapping[str, tuple[float, float]]
    dtype: DType


class QuantizationSettings:
    """The flags of quantization. Some of them apply without a scheme too."""

    def __init__(
        self,
        scheme: str | None,
        *,
        plan: PathLike | Mapping[str, Any] | None,
        calibration: Any,
        min_snr: float | str | None,
        metric: Callable[..., float] | None,
        min_metric: float | None,
        widen: bool,
        io_type: str | tuple[str, str] | None,
        integer_only: bool,
        keep_float: Sequence[str],
        per_channel: bool,
        per_channel_dense: bool,
        input_stats: Mapping[str, tuple[float, float]],
        default_range: tuple[float, float] | None,
        fake_quant: bool,
        numeric_verify: str | None = None,
        saves_plan: bool = False,
    ) -> None:
        self.plan = plan
        self._is_named = scheme is not None
        self._wants_int16 = "int16" in str(io_type)
        given = None if plan is None else _given_plan(plan)
        self.scheme = scheme = str(given.default) if given and scheme is None else scheme
        self.calibration = calibration
        self.integer_only = integer_only
        self.fake_quant = fake_quant
        self.numeric_verify = numeric_verify
        if numeric_verify not in (None, "layer", "model"):
            raise UsageError(f"--numeric-verify takes layer or model, not {numeric_verify!r}")
        self.input_encoding = None
        if input_stats and scheme in FLOAT_SCHEMES:
            self.input_encoding = InputEncoding(input_stats, _encoded_dtype(io_type))
            input_stats, io_type = {}, None
        options = {
            "--calibration": calibration is not None,
            "--io-type": io_type,
            "--integer-only": integer_only,
            "--keep-float": keep_float,
            "--default-range": default_range,
            "--min-snr": min_snr not in ("auto", "none", None),
            "`metric`": metric,
            "`min_metric`": min_metric is not None,
            "--numeric-verify": numeric_verify,
            "--save-plan": saves_plan,
        }
        # The flags that were given, and mean nothing without a scheme.
        self.options = [flag for flag, is_given in options.items() if is_given]
        self._for_quantizer: quantize.Settings | None = None
        if scheme is not None:
            from tucano.passes import quantize

            self._for_quantizer = quantize.Settings(
                scheme,
                io_type=io_type,
                integer_only=integer_only,
                keep_float=as_list(keep_float),
                per_channel=per_channel,
                per_channel_dense=per_channel_dense,
                input_stats=input_stats,
                default_range=default_range,
                min_snr=min_snr,
                metric=metric,
                min_metric=min_metric,
                widen=widen,
                given=given,
            )

    @property
    def changes_model(self) -> bool:
        return bool(self.scheme or self.input_encoding or not self.fake_quant)

    def check_scheme(self, target: LiteRT) -> None:
        """Refuse an unknown scheme, and the options that it does not take."""
        has_samples = self.calibration is not None
        samples = "" if has_samples else " with --calibration"
        if self.numeric_verify and self.scheme in FLOAT_SCHEMES:
            remedy = f"Use --quantize int8{samples}, or leave --numeric-verify out."
            raise UsageError("only integer activations can be debugged", remedy)
        if self._for_quantizer is not None:
            self._for_quantizer.check(calibrated=has_samples)
        # For the GPU, samples check float16's range.
        elif self.options and not (target.prefers_gpu and self.options == ["--calibration"]):
            scheme = "int16x8" if self._wants_int16 else "int8"
            raise UsageError(
                "quantization options were given without a scheme",
                f"Add --quantize {scheme}{samples}, or leave {in_words(self.options)} out.",
            )

    @property
    def flags(self) -> list[str]:
        """All that have to go for a conversion without quantization."""
        named = ["--plan"] if self.plan is not None else []
        return (["--quantize"] if self._is_named else []) + named + self.options

    def interpreter_started(self) -> AbstractContextManager[None]:
        """The process that is to run the samples loads while the model is read."""
        if self.calibration is None or self.scheme is None:
            return nullcontext()
        from tucano.runtime.remote import started_ahead

        bench = "tucano.passes.quantize.search.bench"
        return started_ahead(bench, "ai_edge_litert.interpreter", "numpy.random", "numpy.ma")

    def range_check(self, target: LiteRT) -> Callable[[Model], None] | None:
        """For the GPU: what names the tensors that leave float16's range on the samples."""
        if self.calibration is None or not target.prefers_gpu:
            return None
        from tucano.backends.tflite.writer import write_tflite
        from tucano.passes.float16.ranges import warn_of_measured_ranges

        if self.scheme and isinstance(self.calibration, Iterator):  # the quantizer reads it too
            self.calibration = list(map(copy.deepcopy, self.calibration))
        return partial(warn_of_measured_ranges, data=self.calibration, write=write_tflite)

    def quantizer(self, target: LiteRT, pixels: Pixels | None) -> quantize.Quantizer | None:
        """None without a scheme. `pixels` may pin the encodings of image inputs."""
        if (settings := self._for_quantizer) is None:
            return None
        from tucano.backends.tflite.writer import write_tflite
        from tucano.passes.quantize import Quantizer

        settings = settings.for_target(target)
        if pixels is not None:
            stats = pixels.input_stats(settings.io_types[0], settings.input_stats)
            settings = settings._replace(input_stats=stats)
        plan, goal = settings.plan(), settings.goal()
        plan.flags = self.flags
        quantizer = Quantizer(plan, self.calibration, target, write_tflite, goal)
        quantizer.choices = settings.given.choices if settings.given else None
        return quantizer


def _given_plan(plan: PathLike | Mapping[str, Any]) -> GivenPlan:
    from tucano.passes.quantize.plan_file import parse_plan, read_plan

    if isinstance(plan, Mapping):
        return parse_plan(plan)
    if not isinstance(plan, str | os.PathLike):
        raise UsageError(f"--plan takes a path or a dict, not a {type(plan).__name__}")
    return read_plan(Path(plan))


def _encoded_dtype(io_type: str | tuple[str, str] | None) -> DType:
    for dtype in DType.UINT8, DType.INT8:
        if (io_type or "uint8") in (str(dtype), (str(dtype), "float32")):
            return dtype
    cause = "a float model takes encoded inputs only as uint8 or int8, and gives floats"
    raise UsageError(cause, "Use --io-type uint8,float32 or int8,float32.")


class VerificationSettings:
    """Whether the result is compared with its source, on what, and how closely."""

    def __init__(self, is_asked: bool, data: Any, tolerance: float | None) -> None:
        given = {"--verify": is_asked or None, "--data": data, "--tolerance": tolerance}
        self.flags = [flag for flag, value in given.items() if value is not None]
        self.is_asked = is_asked
        self.data = data
        self.tolerance = tolerance


class Settings:
    """All the groups, which must fit each other too."""

    def __init__(
        self,
        *,
        outputs: Outputs,
        targeting: TargetSettings,
        reading: ImportOptions,
        quantization: QuantizationSettings,
        footprint: FootprintSettings,
        metadata: MetadataSettings,
        verification: VerificationSettings,
    ) -> None:
        self.outputs = outputs
        self.targeting = targeting
        self.reading = reading
        self.quantization = quantization
        self.footprint = footprint
        self.metadata = metadata
        self.verification = verification
        # What the model is converted for.
        self.target: Target = outputs.backend.own_target() or targeting.litert
        self._check()

    def _check(self) -> None:
        self._check_verification()
        if self.target is not self.targeting.litert:
            self._require_nothing_for_litert()
        self.quantization.check_scheme(self.targeting.litert)
        self.metadata.check()
        self.footprint.check(self.outputs, self.targeting.litert)

    def _check_verification(self) -> None:
        if not self.verification.flags:
            return
        remedy = f"Leave {in_words(self.verification.flags)} out."
        if self.targeting.feedback:
            raise UsageError("with feedback the result has other inputs than the source", remedy)
        if not self.outputs.backend.is_runnable:
            raise UsageError("a drawing cannot be verified", remedy)
        if not self.verification.is_asked:
            raise UsageError("--data and --tolerance serve only a verification", "Add --verify.")

    def _require_nothing_for_litert(self) -> None:
        flags = self.quantization.flags + ["--target-runtime"] * self.targeting.is_named
        if flags or self.metadata.is_given:
            cause = "quantization, metadata and target runtimes apply only to .tflite"
            flags += self.metadata.flags
            raise UsageError(cause, f"Leave {in_words(flags)} out, or write a .tflite.")

    @property
    def changes_model(self) -> bool:
        """Whether a change is asked for, beyond those that reading makes."""
        if self.footprint.flags:
            return True
        changes_numbers = self.quantization.changes_model
        return bool(self.targeting.feedback or changes_numbers or self.metadata.is_given)

    def import_options(self) -> ImportOptions:
        """The reading options, with what the other groups add to them."""
        outputs = list(self.reading.outputs)
        if outputs:  # a cut must spare what is fed back
            outputs += [name for name in self.targeting.feedback.values() if name not in outputs]
        scheme = self.quantization.scheme
        fed_back = [name for pair in self.targeting.feedback.items() for name in pair]
        return self.reading._replace(
            outputs=outputs,
            target=self.target,
            scheme=scheme,
            fed_back=fed_back,
            fit_interface=self._interface_fitter(),
        )

    def _interface_fitter(self) -> Callable[[Model], bool] | None:
        if not self.metadata.is_given:
            return None
        from tucano.api.task_interfaces import fit_interface

        rounds_classes = self.quantization.scheme not in FLOAT_SCHEMES
        return partial(fit_interface, metadata=self.metadata, rounds_classes=rounds_classes)

    def input_arguments(self) -> list[object]:
        """Those that may name files to read, apart from the reading options."""
        return [
            self.quantization.calibration,
            self.quantization.plan,
            self.metadata.labels,
            self.metadata.vocabulary,
            self.verification.data,
        ]
