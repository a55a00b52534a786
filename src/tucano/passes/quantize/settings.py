"""What the user asks of quantization, and the plan that this comes to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from tucano.errors import UsageError, in_words
from tucano.ir import DType
from tucano.passes.quantize.goal import AUTOMATIC, Goal, Metric, goal_for
from tucano.passes.quantize.plan import FLOAT, SCHEMES, Plan
from tucano.targets.litert import LiteRT

if TYPE_CHECKING:
    from tucano.passes.quantize.plan_file import GivenPlan


class Settings(NamedTuple):
    """The options of a conversion that concern quantization, as the user gave them."""

    scheme: str
    # One type for both sides, or that of the inputs and that of the outputs.
    io_type: str | tuple[str, str] | None = None
    integer_only: bool = False
    # Each is the name of a kind of op, of a node, or of a scope that holds nodes.
    keep_float: Sequence[str] = ()
    per_channel: bool = True
    per_channel_dense: bool = True
    input_stats: Mapping[str, tuple[float, float]] = {}
    default_range: tuple[float, float] | None = None
    min_snr: float | str | None = AUTOMATIC
    metric: Metric | None = None
    min_metric: float | None = None
    widen: bool = True
    # A plan that the user has saved or written. The other options add to it.
    given: GivenPlan | None = None

    def for_target(self, target: LiteRT) -> Settings:
        """An NPU takes no floats, so its models get integer inputs and outputs by default."""
        activations = SCHEMES[self.scheme].activations
        if target.npu and self.io_type is None and activations.is_integer:
            return self._replace(io_type=str(activations))
        return self

    @property
    def io_types(self) -> tuple[DType, DType]:
        """The types of the model's inputs and of its outputs."""
        activations = SCHEMES[self.scheme].activations
        chosen = self.io_type or ("uint8" if activations is DType.UINT8 else "float32")
        names = (chosen, chosen) if isinstance(chosen, str) else chosen
        allowed = {DType.FLOAT32, activations}
        if activations.bits == 8:
            allowed |= {DType.INT8, DType.UINT8}
        by_name = {str(dtype): dtype for dtype in allowed}
        if wrong := [name for name in names if name not in by_name]:
            cause = f"the scheme {self.scheme} has no inputs or outputs of {wrong[0]}"
            raise UsageError(cause, f"Use --io-type {' or '.join(sorted(by_name))}.")
        return by_name[names[0]], by_name[names[1]]

    def check(self, calibrated: bool) -> None:
        """Raise UsageError if the options do not fit each other, or the presence of samples."""
        if self.scheme not in SCHEMES:
            raise UsageError(f"there is no scheme {self.scheme!r}", f"Use {', '.join(SCHEMES)}.")
        if self.given and str(self.given.default) != self.scheme:
            cause = f"the plan's default is {self.given.default}, and not {self.scheme}"
            raise UsageError(cause, "Leave --quantize out.")
        options = {
            "--integer-only": self.integer_only,
            "--input-stats": self.input_stats,
            "--default-range": self.default_range,
        }
        ranged = [flag for flag, is_given in options.items() if is_given]
        if ranged and not SCHEMES[self.scheme].is_integer:
            cause = f"the scheme {self.scheme} keeps activations in float, and needs no ranges"
            samples = "" if calibrated or self.default_range else " with --calibration"
            use = "Make int8 the plan's default" if self.given else "Use --quantize int8"
            raise UsageError(cause, f"{use}{samples}, or leave {in_words(ranged)} out.")
        if self.default_range and not self.default_range[0] < self.default_range[1]:
            raise UsageError("the default range must have its minimum first")
        _ = self.io_types
        if self.goal().is_set and not calibrated and (self.metric or self.min_snr != AUTOMATIC):
            raise UsageError("a goal can be checked only on samples", "Add --calibration.")

    def goal(self) -> Goal:
        """What the result is held to, if there are samples."""
        goal = goal_for(SCHEMES[self.scheme].weights, self.min_snr, self.metric, self.min_metric)
        return goal._replace(widens=self.widen and self.given is None)

    def plan(self) -> Plan:
        """The plan of settings that have passed `check`."""
        given = self.given
        default = given.default if given else SCHEMES[self.scheme]
        default = default._replace(per_channel=default.per_channel and self.per_channel)
        dense = default._replace(per_channel=default.per_channel and self.per_channel_dense)
        kinds = {"FULLY_CONNECTED": dense, **(given.kinds if given else {})}
        sources = ["the plan"] if given else []
        sources += ["--keep-float"] if self.keep_float or not given else []
        return Plan(
            default,
            names={**(given.names if given else {}), **dict.fromkeys(self.keep_float, FLOAT)},
            kinds=kinds | {name.upper(): FLOAT for name in self.keep_float},
            float_reason=f"{' or '.join(sources)} names it",
            io_types=self.io_types,
            integer_only=self.integer_only,
            input_stats=self.input_stats,
            default_range=self.default_range,
        )
