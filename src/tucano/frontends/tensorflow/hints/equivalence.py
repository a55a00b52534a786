"""Holds a hinted region to the recurrent builtins that are to replace it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from tucano import ops
from tucano.errors import TucanoError
from tucano.evaluate import Evaluator
from tucano.frontends.tensorflow.hints.recurrent import Layer, MismatchError, add_layer
from tucano.ir import Array, DType, Effect, Graph, Op, TensorType, scratch_graph
from tucano.ops import Builder

# Functions made of these that agree on random inputs agree on all. One with a kink, such as a
# clip, could differ only where no sample goes.
_SMOOTH = (
    ops.Arithmetic, ops.AddN, ops.Neg, ops.Exp, ops.Logistic, ops.Tanh, ops.Sum, ops.FullyConnected,
    ops.BatchMatMul, ops.While, ops.ShapeOf, ops.Concatenation, ops.Split, ops.SplitV, ops.Slice,
    ops.StridedSlice, ops.View, ops.Transpose, ops.Pack, ops.Unpack, ops.Gather, ops.Pad, ops.Fill,
    ops.DynamicUpdateSlice, ops.Tile, ops.BroadcastTo, ops.ZerosLike, ops.Reverse,
)  # fmt: skip
_SCALES = (1 / 16, 1, 16)
_TOLERANCE = 5e-5

Problem: TypeAlias = Callable[[Op], str | None]


def check_layers(
    region: Graph, layers: Sequence[Layer], problem: Problem | None, *, stepwise: bool
) -> int:
    """Returns the axis of time. The region takes and gives steps, or else one whole sequence."""
    shape = region.inputs[0].type.static_shape
    assert shape is not None
    shape = (len(region.inputs), *shape) if stepwise else shape
    if region.inputs[0].dtype is not DType.FLOAT32 or 0 in shape:
        raise MismatchError(f"the fused op takes no {region.inputs[0].type}")
    _check_smooth(region, layers, len(region.inputs))
    rng = np.random.default_rng(0)
    samples = [rng.standard_normal(shape, np.float32) * np.float32(scale) for scale in _SCALES]
    try:
        runs = [Evaluator().run(region, list(x) if stepwise else [x]) for x in samples]
        wanted = [np.stack(results) if stepwise else results[0] for results in runs]
    except TucanoError as error:
        raise MismatchError("it cannot be evaluated") from error
    errors = []
    for axis in (0,) if stepwise else (0, 1):
        errors.append(_difference(layers, axis, samples, wanted, problem))
        if errors[-1] <= _TOLERANCE:
            return axis
    raise MismatchError(f"its values differ from the fused op's by {min(errors):.2g}")


def _check_smooth(region: Graph, layers: Sequence[Layer], steps: int) -> None:
    """But for the layers' own clips, each a minimum and a maximum in each step."""
    clips = [clip for layer in layers for clip in (layer.cell_clip, layer.proj_clip) if clip]
    expected: list[tuple[type[Op], float]] = []
    for clip in clips:
        expected += [(ops.Minimum, clip), (ops.Maximum, -clip)] * steps
    for op in (op for graph in region.walk() for op in graph):
        if op.effect is not Effect.NONE:
            raise MismatchError("it uses variables or random numbers")
        if all(x.constant is not None or not x.dtype.is_float for x in op.operands):
            continue
        if activation := ops.fused_activation(op):
            raise MismatchError(f"it has a {activation.name}, which the fused op has not")
        if isinstance(op, ops.Minimum | ops.Maximum) and (type(op), op.y.uniform) in expected:
            expected.remove((type(op), op.y.uniform))
        elif not isinstance(op, _SMOOTH):
            raise MismatchError(f"it has a {op.name}, which the fused op has not")
    if expected:
        raise MismatchError("only some of its steps are clipped")


def _difference(
    layers: Sequence[Layer],
    axis: int,
    samples: list[Array],
    wanted: list[Array],
    problem: Problem | None,
) -> float:
    """The largest, as a share of the largest value."""
    with scratch_graph() as graph:
        with Builder(graph) as b:
            x = graph.add_input(TensorType(DType.FLOAT32, samples[0].shape))
            for layer in layers:
                x = add_layer(b, layer, x, axis)
        graph.set_outputs([x])
        for op in graph:
            if problem and isinstance(op, ops.Cell) and (cause := problem(op)):
                raise MismatchError(f"on the target, {cause}")
        found = [Evaluator().run(graph, [sample])[0] for sample in samples]
    if found[0].shape != wanted[0].shape:
        raise MismatchError("its result has another shape than the fused op's")
    error = np.abs(np.array(found) - wanted).max() / max(np.abs(wanted).max(), 1e-30)
    return float(np.nan_to_num(error, nan=np.inf))
