"""Tells a detector's outputs apart, by their shapes and by how the model computes them."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tucano import ops
from tucano.ir import Model, Value

_KEEPS_WHOLE = ops.Mover, ops.Cast, ops.Add, ops.Sub, ops.Mul, ops.Maximum, ops.Minimum
_STEPS_BACK = 12


class Detections(NamedTuple):
    """The position of each among the model's outputs, in the order of the task libraries."""

    boxes: int
    classes: int
    scores: int
    number: int


def suppresses_boxes(model: Model) -> bool:
    """Whether the model has a non-maximum suppression."""
    return any(isinstance(op, ops.Suppression | ops.DetectionPostProcess) for op in model.ops())


def find_detections(model: Model) -> Detections | None:
    """None unless the outputs are just these four, as CombinedNonMaxSuppression gives them."""
    outputs = model.main.outputs
    if len(outputs) != len(Detections._fields) or not suppresses_boxes(model):
        return None
    op = outputs[0].producer
    if isinstance(op, ops.DetectionPostProcess) and set(outputs) == set(op.outputs):
        return Detections(*map(outputs.index, op.outputs))
    shapes = [value.type.shape or () for value in outputs]
    lists = [i for i, shape in enumerate(shapes) if len(shape) == 2]
    classes = [i for i in lists if is_whole(outputs[i])]
    found = (
        [i for i, shape in enumerate(shapes) if shape[2:] == (4,)],
        classes,
        [i for i in lists if i not in classes],
        [i for i, shape in enumerate(shapes) if len(shape) == 1 and is_whole(outputs[i])],
    )
    return Detections(*(i for (i,) in found)) if set(map(len, found)) == {1} else None


def upper_bound(value: Value, steps: int = _STEPS_BACK) -> float:
    """What the last clamps and constant factors before a value keep it below, or infinity."""
    if value.array is not None:
        return float(value.array.max(initial=0))
    op = value.producer
    if op is None or not steps:
        return math.inf
    if isinstance(op, ops.Logistic | ops.Relu0To1):
        return 1
    if isinstance(op, ops.Mul | ops.Div):
        return _scaled_bound(op, steps - 1)
    if not isinstance(op, ops.Minimum | ops.Maximum | ops.Mover | ops.Relu | ops.Cast):
        return math.inf
    bounds = [upper_bound(x, steps - 1) for x in op.operands if x.dtype.is_float]
    return (min if isinstance(op, ops.Minimum) else max)(bounds or [math.inf])


def _scaled_bound(op: ops.Mul | ops.Div, steps: int) -> float:
    is_product = isinstance(op, ops.Mul)
    x, factor = (op.y, op.x.array) if is_product and op.y.array is None else (op.x, op.y.array)
    if factor is None or not factor.size or factor.min() <= 0:
        return math.inf
    return upper_bound(x, steps) * float(factor.max() if is_product else 1 / factor.min())


def is_whole(value: Value) -> bool:
    """Whether it is made of integers alone, although it may be a float."""
    pending, seen = [value], {value}
    for value in pending:
        if not value.dtype.is_float and value.type.quantization is None:
            continue
        if value.array is not None:
            if not np.array_equal(value.array, np.floor(value.array)):
                return False
        elif isinstance(op := value.producer, (*_KEEPS_WHOLE, ops.SelectV2, ops.Select)):
            pending += [x for x in op.operands if x not in seen]
            seen.update(op.operands)
        elif not isinstance(op, ops.Rounding):
            return False
    return True
