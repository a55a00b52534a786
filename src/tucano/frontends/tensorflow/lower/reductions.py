"""Reductions over axes, and the positions of extremes."""

from __future__ import annotations

from tucano import ops
from tucano.formats.tensorflow.equivalents import REDUCTIONS
from tucano.frontends.tensorflow.lower.registry import lowers
from tucano.ir import DType, Value
from tucano.ops import Builder


@lowers(*REDUCTIONS)
def reduce(b: Builder, x: Value, axes: Value, *, op: str, keep_dims: bool) -> Value:
    return b.add(REDUCTIONS[op].create([x, axes], {"keep_dims": keep_dims}))


@lowers("ArgMax", "ArgMin")
def arg_extremum(b: Builder, x: Value, axis: Value, *, op: str, output_type: DType) -> Value:
    search = ops.ArgMax if op == "ArgMax" else ops.ArgMin
    native = output_type if output_type is DType.INT64 else DType.INT32
    return b.cast(b.add(search(x, axis, native)), output_type)
