"""Stores the weights of the ops whose activations stay in float."""

from __future__ import annotations

from collections.abc import Mapping

from tucano import ops
from tucano.ir import DerivedTensor, DType, Model, Op, Value, constant
from tucano.passes.quantize.dynamic_range import DynamicRange
from tucano.passes.quantize.float16 import store_as_float16
from tucano.passes.quantize.plan import Precision
from tucano.targets.litert import LiteRT


def store_weights(
    model: Model, precisions: Mapping[Op, Precision], target: LiteRT
) -> dict[Value, Value]:
    """Change these ops in place. Returns the new value for each result that was replaced."""
    _fold_fake_quant(model)
    present = {op: precision for op, precision in precisions.items() if op.graph is not None}
    store_as_float16(model, [op for op, p in present.items() if p.weights is DType.FLOAT16])
    hybrids = {op: precision for op, precision in present.items() if precision.is_hybrid}
    return DynamicRange(model, hybrids, target).apply()


def _fold_fake_quant(model: Model) -> None:
    """Weights that were rounded in training are stored as they were used."""
    for op in model.ops():
        if isinstance(op, ops.FakeQuant) and op.x.constant and op.graph:
            tensor = DerivedTensor(op.x.dtype, op.x.constant.shape, op.evaluate, [op.x.constant])
            op.output.replace_uses(constant(tensor, name=op.x.name))
            op.graph.erase(op)
