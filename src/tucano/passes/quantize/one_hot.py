"""A dense layer on one-hot rows is a table of its results, and so is the function after it."""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.ir import DerivedTensor, DType, Value
from tucano.ir.dims import normalize_axis
from tucano.ops import Builder
from tucano.passes.quantize.layers import float_array
from tucano.rewrite import rule

_ACTIVATIONS = ops.Gelu, ops.HardSwish, ops.Elu, ops.Tanh, ops.Logistic, ops.LeakyRelu


@rule
def look_up_one_hot_rows(b: Builder, op: ops.FullyConnected) -> Value | None:
    """The first and the last row of the table are for indices that light no element."""
    hot, weights = op.x.producer, op.weights
    if not isinstance(hot, ops.OneHot) or weights.constant is None or not weights.has_one_use:
        return None
    shape, depth = op.x.type.shape, weights.constant.shape[1]
    if not shape or shape[-1] != depth or normalize_axis(hot.axis, len(shape)) != len(shape) - 1:
        return None
    keeps_rows = op.keep_num_dims or len(shape) == 2
    is_known = hot.x.uniform is not None and hot.off.uniform == 0
    if not (keeps_rows and is_known and (op.bias is None or op.bias.constant is not None)):
        return None
    table = np.pad(weights.constant.numpy().T * np.float32(hot.x.uniform), [(1, 1), (0, 0)])
    table = op.activation.clamp(table if op.bias is None else table + float_array(op.bias))
    rows = b.cast(b.clip(hot.indices, -1, depth), DType.INT32) + 1
    return b.gather(b.constant(table, name=weights.name), rows)


@rule
def activate_table(b: Builder, op: ops.Unary) -> Value | None:
    """The result is then rounded once."""
    lookup = op.x.producer
    if not (isinstance(op, _ACTIVATIONS) and isinstance(lookup, ops.Gather) and op.x.has_one_use):
        return None
    if (table := lookup.x.constant) is None or not lookup.x.has_one_use:
        return None
    activated = DerivedTensor(table.dtype, table.shape, op.evaluate, [table])
    return b.add(lookup.replaced(x=b.constant(activated, name=lookup.x.name)))


RULES = [look_up_one_hot_rows, activate_table]
