"""The signs that a quantized model's samples were wrong, or that a range cannot suit a tensor."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

import numpy as np

from tucano import ops
from tucano.errors import listing
from tucano.ir import DType, Model, Note, Value
from tucano.passes.quantize.operands import stored
from tucano.passes.quantize.plan import Plan
from tucano.passes.quantize.ranges import Ranges
from tucano.passes.quantize.statistics import Statistics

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


def warnings(
    model: Model,
    plan: Plan,
    ranges: Mapping[DType, Ranges],
    statistics: Mapping[Value, Statistics],
    samples: int,
) -> Iterator[Note]:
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
        if samples >= _ENOUGH_SAMPLES and (sign := _odd_scores(value, statistics)):
            yield Note("warning", f"the output {name!r} {sign}; {_CHECK_SCALING}")


def _misfit(layer: ops.Affine, statistics: Statistics) -> str | None:
    if not any(map(_BATCH_NORM.search, layer.origins)) or len(rows := statistics.kept) < 8:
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
    logits = statistics[op.x].kept * op.beta
    if len(logits) < _ENOUGH_SAMPLES or logits.shape[1] < 2:
        return None
    if logits.shape[1] > 2 and len(set(logits.argmax(1))) == 1:
        return "is much the same for every sample"
    second, first = np.sort(logits)[:, -2:].T
    if np.median(first - second) > _SATURATED_LEAD:
        return "is far surer than training makes one"
    return None
