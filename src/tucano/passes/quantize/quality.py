"""How much a quantized model loses, where, and the signs that its samples were wrong."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from tucano import ops
from tucano.errors import listing
from tucano.ir import DType, Model, Note, Value
from tucano.passes.quantize.operands import stored
from tucano.passes.quantize.plan import Plan
from tucano.passes.quantize.ranges import Ranges
from tucano.passes.quantize.statistics import Statistics

_WORST_OPS = 3
_POOR_DB = 10.0
_FEWEST_STEPS = 16
# Folding leaves nothing of a batch norm but its nodes' names.
_BATCH_NORM = re.compile(r"batch_?norm|(\b|_)bn(\b|_|\d)", re.IGNORECASE)
# A batch norm gives its channels a deviation near one. After a ReLU, published models show 0.25
# to 0.7, and inputs that are off by a factor of 16 are outside these bounds.
_NORMAL_DEVIATION = 0.08, 3.5
# Without a ReLU, trained gains are larger and the negative half counts too.
_UNCLAMPED_ALLOWANCE = 3.0
_LARGEST_NORMAL_SIZE = 20.0
# The lead of the best logit over the next. A confident classifier's is about ten.
_SATURATED_LEAD = 50.0
_ENOUGH_SAMPLES = 20
_CHECK_SCALING = "check that the samples are scaled as the model's training data was"


@dataclass(frozen=True, kw_only=True)
class LayerQuality:
    """The signal-to-noise ratio after an op, and how far below its operands' it is, in dB."""

    node: str
    op: str
    signal_to_noise: float
    loss: float


@dataclass(frozen=True, kw_only=True)
class QuantizationReport:
    """Measured against the float model, on some of the calibration samples."""

    samples: int
    method: str
    # In dB, by output.
    signal_to_noise: dict[str, float]
    layers: list[LayerQuality]

    def lines(self) -> list[str]:
        """What the command prints of it."""
        lines = [f"calibrated on {self.samples:,} samples: {self.method}"]
        lines += [
            f"signal     {name}: {db:.1f} dB above noise"
            for name, db in self.signal_to_noise.items()
        ]
        worst = sorted(self.layers, key=lambda layer: -layer.loss)[:_WORST_OPS]
        return lines + [
            f"loses      {x.loss:.1f} dB in {x.op} {x.node}" for x in worst if x.loss >= 1
        ]


def output_ratios(model: Model, ratios: Mapping[Value, float]) -> dict[str, float]:
    several = len(model.signatures) > 1
    return {
        f"{key}/{name}" if several else name: ratios[value]
        for key, graph, _, names in model.signatures
        for name, value in zip(names, graph.outputs, strict=True)
        if value in ratios
    }


def layer_qualities(
    model: Model, ratios: Mapping[Value, float], dtype: DType
) -> list[LayerQuality]:
    """The ratio of merely rounding to `dtype` stands in for that of operands which are exact."""
    floor = 6.0 * dtype.bits - 6
    layers = []
    for op in model.ops():
        if after := [ratios[value] for value in op.outputs if value in ratios]:
            before = min([floor, *(ratios[v] for v in op.operands if v in ratios)])
            layers.append(
                LayerQuality(
                    node=op.label, op=op.name, signal_to_noise=min(after), loss=before - min(after)
                )
            )
    return layers


def warnings(
    model: Model,
    plan: Plan,
    ranges: Mapping[DType, Ranges],
    statistics: Mapping[Value, Statistics],
    report: QuantizationReport,
) -> Iterator[Note]:
    remedy = "--keep-float for the ops that lose most"
    for name, ratio in report.signal_to_noise.items():
        if ratio < _POOR_DB:
            message = f"the output {name!r} is only {ratio:.1f} dB above its noise"
            yield Note("warning", f"{message}; try {remedy}")
    for op in model.ops():
        if not isinstance(op, ops.Concatenation | ops.Pack) or not plan[op].is_integer:
            continue
        dtype = plan[op].activations
        if crushed := ranges[dtype].crushed_inputs(op, (1 << dtype.bits) / _FEWEST_STEPS):
            names = listing(value.label for value in crushed)
            message = f"joining leaves {names} fewer than {_FEWEST_STEPS} integer steps"
            yield Note("warning", f"{message}; rescale, or use --keep-float", op.label)
    main = model.main
    layer = next((op for op in main if isinstance(op, ops.Affine) and stored(op.weights)), None)
    if (
        layer is not None
        and layer.output in statistics
        and (sign := _misfit(layer, statistics[layer.output]))
    ):
        yield Note("warning", f"{sign}; {_CHECK_SCALING}", layer.label)
    for name, value in zip(model.signatures[0].output_keys, main.outputs, strict=True):
        if report.samples >= _ENOUGH_SAMPLES and (sign := _odd_scores(value, statistics)):
            yield Note("warning", f"the output {name!r} {sign}; {_CHECK_SCALING}")


def _misfit(layer: ops.Affine, statistics: Statistics) -> str | None:
    if (
        not any(map(_BATCH_NORM.search, layer.origins))
        or len(rows := np.concatenate(statistics.rows)) < 8
    ):
        return None
    live = rows.std(0)[rows.any(0)]
    deviation = float(np.median(live)) if live.size else 0.0
    size = float(np.sqrt(np.square(rows).mean()))
    pinned = layer.activation is ops.Activation.RELU6 and ((rows > 0) & (rows < 6)).mean() < 0.08
    least, most = _NORMAL_DEVIATION
    most *= _UNCLAMPED_ALLOWANCE if layer.activation is ops.Activation.NONE else 1
    if pinned or deviation > most or size > _LARGEST_NORMAL_SIZE:
        return "the inputs are far larger than the first batch norm expects"
    if deviation < least:
        return "the inputs vary far less than the first batch norm expects"
    return None


def _odd_scores(output: Value, statistics: Mapping[Value, Statistics]) -> str | None:
    """What is suspicious in the results of a classifier with one row for each sample."""
    op = output.producer
    if not isinstance(op, ops.Softmax) or op.x not in statistics or output.rank != 2:
        return None
    logits = np.concatenate(statistics[op.x].rows) * op.beta
    if len(logits) < _ENOUGH_SAMPLES or logits.shape[1] < 2:
        return None
    if logits.shape[1] > 2 and len(set(logits.argmax(1))) == 1:
        return "is much the same for every sample"
    second, first = np.sort(logits)[:, -2:].T
    if np.median(first - second) > _SATURATED_LEAD:
        return "is far surer than training makes one"
    return None
