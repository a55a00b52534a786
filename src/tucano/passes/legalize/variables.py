"""Keeps variables whose shape changes away from XNNPACK."""

from __future__ import annotations

from tucano import ops
from tucano.ir import DType, Model
from tucano.ops import Builder
from tucano.targets.litert import LiteRT
from tucano.targets.xnnpack import Xnnpack


def store_growing_variables_as_bits(model: Model, target: LiteRT) -> bool:
    """XNNPACK leaves a variable of int32 to the kernels."""
    if not (model.semantics.framework_results and target.has(ops.Bitcast)):
        return False
    accesses = [op for op in model.ops() if isinstance(op, ops.ReadVariable | ops.AssignVariable)]
    growing = {
        _name(op) for op in accesses if target.any_engine_finds(Xnnpack.growing_variable, op)
    }
    if None in growing or not growing:
        return False
    for op in (op for op in accesses if _name(op) in growing):
        assert op.graph is not None
        b = Builder(op.graph)
        b.move_before(op)
        b.origins = op.origins
        if isinstance(op, ops.AssignVariable):
            op.set_input(1, b.add(ops.Bitcast(op.x, DType.INT32)))
        else:
            bits = b.add(op.replaced(type=op.type.with_dtype(DType.INT32)))
            op.output.replace_uses(b.add(ops.Bitcast(bits, DType.FLOAT32), op.output.type))
            op.graph.erase(op)
    return True


def _name(op: ops.ReadVariable | ops.AssignVariable) -> tuple[str, str] | None:
    handle = op.handle.producer
    return (handle.container, handle.shared_name) if isinstance(handle, ops.VarHandle) else None
