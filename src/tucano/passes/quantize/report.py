"""What users are told of a quantized model that was measured."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from tucano.passes.quantize.goal import USUAL_AGREEMENT, USUAL_AIM_DB

_BLAMED_OPS, _LEAST_BLAMED_SHARE = 3, 0.05
_LISTED_KINDS = 8


@dataclass(frozen=True, kw_only=True)
class LayerQuality:
    """One op of the float model, as it is in the result."""

    node: str
    op: str
    # In dB: the ratio after the op, and how far that is below its operands'.
    signal_to_noise: float
    loss: float
    # Its share in the noise of the worst output. None unless the ops were ranked.
    effect: float | None = None
    precision: str = ""
    # The precision that it had, if the search widened it.
    widened_from: str | None = None
    # The scale of its result, and the least and the greatest scale of its weights.
    scale: float | None = None
    weight_scales: tuple[float, float] | None = None
    # The result's ops that stand for it: each is the number of a graph, and a position in that.
    operators: list[tuple[int, int]] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class WidenedOp:
    """`effect` is the share that it had in the noise before anything was widened."""

    node: str
    op: str
    before: str
    after: str
    effect: float
    # Its position among the report's layers, if it is one of them.
    layer: int | None = None


@dataclass(frozen=True, kw_only=True)
class Widening:
    """What the search changed, what that costs, and the figures that it started from."""

    ops: list[WidenedOp]
    extra_bytes: int
    # An estimate for the target: the time of a call, over what it was before.
    time_factor: float
    signal_to_noise: dict[str, float]
    agreement: dict[str, float]
    metric: float | None

    def lines(self) -> Iterator[str]:
        count = f"{len(self.ops):,} operator{'s' if len(self.ops) > 1 else ''}"
        time = f"an estimated {self.time_factor:.1f} times the time"
        size = f"{abs(self.extra_bytes):,} {'fewer' if self.extra_bytes < 0 else 'more'} bytes"
        yield f"widened    {count}, for about {size} and {time}"
        groups: dict[tuple[str, str], list[WidenedOp]] = {}
        for each in sorted(self.ops, key=lambda each: -each.effect):
            groups.setdefault((each.op, each.after), []).append(each)
        listed = list(groups.values())
        for first, *others in listed[:_LISTED_KINDS]:
            where = f"{'above all' if others else 'at'} {first.node!r}"
            yield f"{len(others) + 1:>9,}  {first.op} to {first.after}, {where}"
        if rest := sum(map(len, listed[_LISTED_KINDS:])):
            yield f"{rest:>9,}  more, which --report lists"


@dataclass(frozen=True, kw_only=True)
class QuantizationReport:
    """Measured against the float model, on `judged_samples` of the calibration samples."""

    samples: int
    judged_samples: int
    # False if there were too few samples to keep any from the fitting, for some signature.
    held_out: bool
    method: str
    # In dB, by output.
    signal_to_noise: dict[str, float]
    # For the outputs that are class scores: the share of the clear winners that they keep.
    agreement: dict[str, float]
    # For the outputs that are judged by the tensors before them: the names of those.
    judged_by: dict[str, list[str]]
    metric: float | None
    layers: list[LayerQuality]
    widening: Widening | None

    def lines(self) -> list[str]:
        """What the command prints of it."""
        count = f"{self.samples:,} sample{'s' if self.samples > 1 else ''}"
        lines = [f"calibrated on {count}" + (f": {self.method}" if self.method else "")]
        if self.held_out:
            lines.append(f"judged     on {self.judged_samples:,} that the fitting did not use")
        else:
            lines.append("judged     on the same, which flatters the result: give about a hundred")
        lines += map(self._signal, self.signal_to_noise)
        if self.metric is not None:
            before = f" (before widening: {self.widening.metric:.4g})" if self.widening else ""
            lines.append(f"metric     {self.metric:.4g}{before}")
        lines += self.widening.lines() if self.widening else []
        # In a good result, the largest share of the noise is nothing to act on.
        if self.is_noisy:
            lines += [f"noise      {x.effect:.0%} from {x.op} {x.node}" for x in self.noisiest()]
        return lines

    @property
    def is_noisy(self) -> bool:
        """Whether an output is short of what is usually aimed at."""
        is_weak = min(self.signal_to_noise.values(), default=USUAL_AIM_DB) < USUAL_AIM_DB
        return is_weak or min(self.agreement.values(), default=1) < USUAL_AGREEMENT

    def noisiest(self) -> list[LayerQuality]:
        """The few layers with the greatest effect."""
        blamed = [layer for layer in self.layers if (layer.effect or 0) >= _LEAST_BLAMED_SHARE]
        return sorted(blamed, key=lambda layer: -(layer.effect or 0))[:_BLAMED_OPS]

    def _signal(self, name: str) -> str:
        line = f"signal     {name}: {self.signal_to_noise[name]:.1f} dB above noise"
        if name in self.agreement:
            line += f", {self.agreement[name]:.1%} agreement"
        if name in self.judged_by:
            line += ", in the tensors before it"
        if self.widening and name in self.widening.signal_to_noise:
            line += f" (before widening: {self.widening.signal_to_noise[name]:.1f} dB"
            share = self.widening.agreement.get(name)
            line += ")" if share is None else f", {share:.1%})"
        return line
