"""Tells a detector's outputs apart, by their shapes and by how the model computes them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from tucano import ops
from tucano.ir import Model, Value

_KEEPS_WHOLE = ops.Mover, ops.Cast, ops.Add, ops.Sub, ops.Mul, ops.Maximum, ops.Minimum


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
