"""The builder that lowerings and rules use: NumPy-like helpers over the op classes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import Token
from typing import Any, Self, TypeAlias

import numpy as np

from tucano.errors import GIVE_SHAPES, UnsupportedError
from tucano.ir import (
    DType,
    GraphBuilder,
    Op,
    Operand,
    Scope,
    SplatTensor,
    Symbol,
    Value,
)
from tucano.ir.dims import constant_sizes, normalize_axis
from tucano.ir.value import Operators, active_builder
from tucano.ops import affine, binary, control, indexing, joining, reduce, shape, slicing, unary
from tucano.ops.binary import Binary
from tucano.ops.enums import Activation
from tucano.ops.layout import DEPTHWISE, WeightLayout
from tucano.ops.quantized import FakeQuant

# A size or an index: known, or an integer scalar that the model computes.
Size: TypeAlias = int | Value
Sizes: TypeAlias = Sequence[Size] | Value


_OPERATORS: dict[str, type[Op]] = {
    "+": binary.Add,
    "*": binary.Mul,
    "-": binary.Sub,
    "/": binary.Div,
    "//": binary.FloorDiv,
    "%": binary.FloorMod,
    "<": binary.Less,
    "<=": binary.LessEqual,
    ">": binary.Greater,
    ">=": binary.GreaterEqual,
    "&": binary.LogicalAnd,
    "|": binary.LogicalOr,
    "neg": unary.Neg,
    "~": unary.LogicalNot,
}
_ACTIVATIONS = {
    Activation.RELU: unary.Relu,
    Activation.RELU_N1_TO_1: unary.ReluN1To1,
    Activation.RELU6: unary.Relu6,
    Activation.TANH: unary.Tanh,
}


def _unary(kind: type[unary.Unary]) -> Callable[[Builder, Value], Value]:
    return lambda b, x: b.add(kind(x))


def _binary(kind: type[binary.Binary]) -> Callable[[Builder, Operand, Operand], Value]:
    return lambda b, x, y: b.binary(kind, x, y)


def _reduction(kind: type[reduce.Reduction]) -> Callable[..., Value]:
    def method(
        b: Builder, x: Value, axes: int | Sizes | None = None, keep_dims: bool = False
    ) -> Value:
        axes = range(x.rank) if axes is None else [axes] if isinstance(axes, int) else axes
        return b.add(kind(x, b.vector(axes), keep_dims=keep_dims))

    return method


class Builder(GraphBuilder):
    """Inside `with builder:`, Python's operators on values add ops too."""

    _tokens: tuple[Token[Operators], ...] = ()

    def __enter__(self) -> Self:
        self._tokens += (active_builder.set(self),)
        return self

    def __exit__(self, *_: object) -> None:
        active_builder.reset(self._tokens[-1])
        self._tokens = self._tokens[:-1]

    # Element-wise ops. A literal takes the dtype of the value beside it.

    def operands(self, *xs: Operand) -> list[Value]:
        """As values: literals become constants of the first value's dtype."""
        dtype = next((x.dtype for x in xs if isinstance(x, Value)), None)
        return [x if isinstance(x, Value) else self.constant(x, dtype) for x in xs]

    def operate(self, symbol: str, *xs: Operand) -> Value:
        """What one of Python's operators does with values."""
        return self.add(_OPERATORS[symbol].create(self.operands(*xs), {}))

    abs = _unary(unary.Abs)
    sign = _unary(unary.Sign)
    square = _unary(unary.Square)
    sqrt = _unary(unary.Sqrt)
    rsqrt = _unary(unary.Rsqrt)
    exp = _unary(unary.Exp)
    log = _unary(unary.Log)
    sin = _unary(unary.Sin)
    cos = _unary(unary.Cos)
    tanh = _unary(unary.Tanh)
    sigmoid = _unary(unary.Logistic)
    floor = _unary(unary.Floor)
    ceil = _unary(unary.Ceil)
    round = _unary(unary.Round)
    relu = _unary(unary.Relu)
    relu6 = _unary(unary.Relu6)
    maximum = _binary(binary.Maximum)
    minimum = _binary(binary.Minimum)
    pow = _binary(binary.Pow)
    equal = _binary(binary.Equal)
    not_equal = _binary(binary.NotEqual)
    atan2 = _binary(binary.Atan2)

    # (x, axes=None, keep_dims=False)
    sum = _reduction(reduce.Sum)
    prod = _reduction(reduce.ReduceProd)
    mean = _reduction(reduce.Mean)
    max = _reduction(reduce.ReduceMax)
    min = _reduction(reduce.ReduceMin)
    any = _reduction(reduce.ReduceAny)
    all = _reduction(reduce.ReduceAll)

    def clip(self, x: Value, low: Operand, high: Operand) -> Value:
        """`x` between two bounds. Where they cross, `low` wins."""
        return self.maximum(self.minimum(x, high), low)

    def select(self, condition: Value, x: Operand, y: Operand) -> Value:
        """`x` where the condition holds, else `y`. All three broadcast."""
        first, second = self.operands(x, y)
        return self.add(binary.SelectV2(condition, first, second))

    def cast(self, x: Value, dtype: DType) -> Value:
        """`x` itself if it has that type already."""
        return x if x.dtype is dtype else self.add(unary.Cast(x, dtype))

    def activate(self, x: Value, activation: Activation) -> Value:
        """The op that a fused activation stands for."""
        return x if activation is Activation.NONE else self.add(_ACTIVATIONS[activation](x))

    def binary(self, kind: type[Binary], x: Operand, y: Operand) -> Value:
        """Add an op of two operands, either of which may be a literal."""
        return self.add(kind.create(self.operands(x, y), {}))

    # Shapes.

    def shape_of(self, x: Value) -> Value:
        """An int32 vector, which is a constant if the shape is static."""
        return self.add(shape.ShapeOf(x))

    def dim(self, x: Value, axis: int) -> Size:
        """The size of an axis: an int if it is known, else a scalar that the model computes."""
        size = x.shape[axis := normalize_axis(axis, x.rank)]
        return size if isinstance(size, int) else self.index(self.shape_of(x), axis)

    def dims(self, x: Value) -> list[Size]:
        """`dim` of every axis."""
        return [self.dim(x, axis) for axis in range(x.rank)]

    def scalar(self, size: Size) -> Value:
        """As an int32 value."""
        return self.cast(size, DType.INT32) if isinstance(size, Value) else self.constant(int(size))

    def vector(self, sizes: Sizes) -> Value:
        """As an int32 vector."""
        if isinstance(sizes, Value):
            return self.cast(sizes, DType.INT32)
        if Value in map(type, sizes):
            return self.stack([self.scalar(size) for size in sizes])
        return self.constant(np.array(sizes, np.int32))

    def reshape(self, x: Value, sizes: Sizes) -> Value:
        """One size may be -1. Adds no op if the shape stays the same."""
        op = shape.Reshape(x, self.vector(sizes))
        type, known = op.infer(), op.shape.elements
        if type.shape is not None and type.shape == x.type.shape:
            return x
        plain = constant_sizes(type.shape) if known and op.shape.constant is None else None
        if plain and 0 not in plain:
            op = shape.Reshape(x, self.vector(plain))
        return self.add(op, type)

    def expand_dims(self, x: Value, *axes: int) -> Value:
        """Insert axes of size one, each at its position in turn."""
        for axis in axes:
            x = self._as_reshape(shape.ExpandDims(x, self.constant(axis)))
        return x

    def squeeze(self, x: Value, *axes: int) -> Value:
        """Drop these axes of size one. Without axes, nothing is dropped."""
        return self._as_reshape(shape.Squeeze(x, axes)) if axes else x

    def _as_reshape(self, op: shape.ExpandDims | shape.Squeeze) -> Value:
        (type,) = op.result_types()
        if (plain := constant_sizes(type.shape)) is None:
            return self.add(op, type)
        return self.add(shape.Reshape(op.x, self.vector(plain)), type)

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        """A Reshape if no element moves. On weights it passes under their FakeQuant, to fold."""
        order = [normalize_axis(axis, len(order)) for axis in order]
        if order == sorted(order):
            return x
        if isinstance(fake := x.producer, FakeQuant) and fake.x.constant is not None:
            axis = None if fake.axis is None else order.index(fake.axis)
            return self.add(fake.replaced(x=self.transpose(fake.x, order), axis=axis))
        dims = x.dims(len(order))
        moved = [axis for axis in order if dims[axis] != 1]
        plain = constant_sizes(tuple(dims[axis] for axis in order))
        if moved == sorted(moved) and plain is not None:
            return self.reshape(x, plain)
        return self.add(shape.Transpose(x, self.vector(order)))

    def move_axis(self, x: Value, source: int, destination: int) -> Value:
        """Transpose so that one axis gets a new place, and the others keep their order."""
        order = list(range(x.rank))
        moved = order.pop(normalize_axis(source, x.rank))
        order.insert(normalize_axis(destination, x.rank), moved)
        return self.transpose(x, order)

    def tflite_weights(self, weights: Value, layout: WeightLayout) -> Value:
        """Weights in TensorFlow's axis order, put in TFLite's."""
        if layout is not DEPTHWISE:
            return self.transpose(weights, layout.to_tflite)
        height, width, depth, multiplier = self.dims(weights)
        if isinstance(fake := weights.producer, FakeQuant) and fake.x.constant is not None:
            inner = self.tflite_weights(fake.x, layout)
            if fake.axis is None:
                return self.add(fake.replaced(x=inner))
            if fake.axis >= 2:
                low, high = (
                    np.broadcast_to(np.reshape(r, (-1, 1)[: 4 - fake.axis]), fake.x.shape[2:])  # type: ignore[arg-type]
                    for r in (fake.min, fake.max)
                )
                ranges = {"min": tuple(low.ravel().tolist()), "max": tuple(high.ravel().tolist())}
                return self.add(fake.replaced(x=inner, axis=3, **ranges))
        return self.reshape(weights, [1, height, width, depth * multiplier])

    # Making, joining and cutting tensors.

    def fill(self, sizes: Sizes, element: Operand, dtype: DType = DType.FLOAT32) -> Value:
        """`dtype` applies to a literal element."""
        element = element if isinstance(element, Value) else self.constant(element, dtype)
        return self.add(shape.Fill(self.vector(sizes), element))

    def full_like(self, x: Value, element: complex, dtype: DType | None = None) -> Value:
        """A tensor of the shape of `x`, by default of its type too, filled with one number."""
        if (static := x.type.static_shape) is not None:
            return self.constant(SplatTensor(dtype or x.dtype, static, element))
        return self.fill(self.shape_of(x), element, dtype or x.dtype)

    def broadcast_to(self, x: Value, sizes: Sizes) -> Value:
        """Adds no op if `x` has that shape already."""
        op = shape.BroadcastTo(x, self.vector(sizes))
        type = op.infer()
        return x if type.shape is not None and type.shape == x.type.shape else self.add(op, type)

    def range(self, limit: Size, start: Size = 0, delta: Size = 1) -> Value:
        """An int32 vector from `start` up to, but without, `limit`."""
        return self.add(shape.Range(self.scalar(start), self.scalar(limit), self.scalar(delta)))

    def concat(self, xs: Sequence[Value], axis: int = 0) -> Value:
        """Join along an axis that they have."""
        return xs[0] if len(xs) == 1 else self.add(joining.Concatenation(list(xs), axis))

    def stack(self, xs: Sequence[Value], axis: int = 0) -> Value:
        """Join along a new axis."""
        return self.add(joining.Pack(list(xs), axis))

    def unstack(self, x: Value, axis: int = 0) -> list[Value]:
        """The slices along an axis, without that axis. Its size must be known."""
        count = x.shape[axis]
        if isinstance(count, Symbol):
            raise UnsupportedError("the size of an axis is unknown", GIVE_SHAPES)
        return self.add_all(joining.Unpack(x, count, axis))

    def split(self, x: Value, parts: int | Sequence[int], axis: int = 0) -> list[Value]:
        """Into that many equal parts, or into parts of those sizes."""
        if parts == 1:
            return [x]
        if isinstance(parts, int):
            return self.add_all(joining.Split(self.constant(axis), x, parts))
        return self.add_all(joining.SplitV(x, self.vector(parts), self.constant(axis), len(parts)))

    def pad(
        self, x: Value, amounts: Sequence[Sequence[Size]], filler: Operand | None = None
    ) -> Value:
        """`amounts` has a pair for each axis."""
        flat = self.vector([amount for pair in amounts for amount in pair])
        if flat.uniform == 0 or not amounts:
            return x
        paddings = self.reshape(flat, [len(amounts), 2])
        if filler is None:
            return self.add(joining.Pad(x, paddings))
        return self.add(joining.PadV2(x, paddings, self.operands(x, filler)[1]))

    def tile(self, x: Value, multiples: Sizes) -> Value:
        """Repeat the whole of `x`, along each axis that many times."""
        return self.add(joining.Tile(x, self.vector(multiples)))

    def reverse(self, x: Value, *axes: int) -> Value:
        """Reverse the order of the elements along these axes."""
        return self.add(joining.Reverse(x, self.vector(axes)))

    def slice(self, x: Value, begin: Sizes, size: Sizes) -> Value:
        """The block at `begin`. A size of -1 means the rest of the axis."""
        return self.add(slicing.Slice(x, self.vector(begin), self.vector(size)))

    def gather(self, x: Value, indices: Operand, axis: int = 0, batch_dims: int = 0) -> Value:
        """The slices at these indices along an axis. No index may be negative."""
        indices = indices if isinstance(indices, Value) else self.constant(indices, DType.INT32)
        return self.add(indexing.Gather(x, indices, axis, batch_dims))

    def index(self, x: Value, key: Any) -> Value:
        """x[key], with ints, slices, None and one ellipsis. Indices and bounds may be scalars."""
        items = list(key) if isinstance(key, tuple) else [key]
        if ... in items:
            at, used = items.index(...), sum(item is not None for item in items) - 1
            items[at : at + 1] = [slice(None)] * (x.rank - used)
        kept = [item for item in items if item is None or isinstance(item, slice)]
        new_axes = [axis for axis, item in enumerate(kept) if item is None]
        items = [item for item in items if item is not None]
        if any(item != slice(None) for item in items):
            items += [slice(None)] * (len(x.type.shape or ()) - len(items))
            x = self._strided_slice(x, items)
        return self.expand_dims(x, *new_axes)

    def _strided_slice(self, x: Value, items: list[Any]) -> Value:
        begin, end, strides = [], [], []
        begin_mask = end_mask = shrink = 0
        for axis, item in enumerate(items):
            if not isinstance(item, slice):
                shrink |= 1 << axis
                item = slice(item, item + 1)
            if item.start is None:
                begin_mask |= 1 << axis
            if item.stop is None:
                end_mask |= 1 << axis
            begin.append(0 if item.start is None else item.start)
            end.append(0 if item.stop is None else item.stop)
            strides.append(1 if item.step is None else item.step)
        bounds = self.vector(begin), self.vector(end), self.vector(strides)
        return self.add(slicing.StridedSlice(x, *bounds, begin_mask, end_mask, 0, 0, shrink))

    def matmul(self, x: Operand, y: Operand, adj_x: bool = False, adj_y: bool = False) -> Value:
        """A dense layer where `y` is a constant matrix, else a batched product."""
        x, y = self.operands(x, y)
        stored = y.producer.x if isinstance(y.producer, FakeQuant) else y
        if stored.constant is None or y.rank != 2 or adj_x or not x.type.shape:
            return self.add(affine.BatchMatMul(x, y, adj_x, adj_y))
        weights = y if adj_y else self.transpose(y, [1, 0])
        affine.FullyConnected(x, weights, keep_num_dims=True).infer()  # checks the inner sizes
        return self.add(affine.FullyConnected(x, weights, keep_num_dims=x.rank != 2))

    # Control flow. The functions may use outer values freely.

    def cond(
        self,
        condition: Value,
        if_true: Callable[[], Sequence[Value]],
        if_false: Callable[[], Sequence[Value]],
    ) -> list[Value]:
        """The results of one of two functions. A constant condition builds only that one."""
        if condition.constant is not None:
            return list(if_true() if condition.uniform else if_false())
        branches = self.trace(if_true, [], "then"), self.trace(if_false, [], "else")
        captured = _share_captures(branches, 0)
        return self.add_all(control.If(condition, captured, branches[0].graph, branches[1].graph))

    def while_loop(
        self,
        condition: Callable[..., Value],
        body: Callable[..., Sequence[Value]],
        initial: Sequence[Value],
    ) -> list[Value]:
        """`body` is traced again for as long as it changes a shape that was taken to be fixed."""
        types = [value.type for value in initial]
        varying: set[tuple[int, int]] = set()
        while True:
            noted = len(self.notes)
            step = self.trace(body, types, "body")
            settled = list(types)
            for i, (type, result) in enumerate(zip(types, step.graph.outputs, strict=True)):
                wide = type.widened(result.type)
                if wide.shape is None or type.shape is None:
                    settled[i] = wide
                    continue
                # A dimension that already has a symbol of its own covers any size.
                changed = {(i, a) for a, d in enumerate(wide.shape) if d != type.shape[a]} - varying
                settled[i] = type.with_shape(
                    wide.shape[a] if (i, a) in changed else d for a, d in enumerate(type.shape)
                )
                varying |= changed
            if settled == types:
                break
            types = settled
            step.graph.release()
            self.retract_notes(noted)
        test = self.trace(lambda *xs: [condition(*xs)], types, "cond")
        captured = _share_captures((test, step), len(types))
        step.graph.set_outputs([*step.graph.outputs, *step.graph.inputs[len(types) :]])
        loop = control.While([*initial, *captured], test.graph, step.graph)
        return self.add_all(loop)[: len(types)]


def _share_captures(scopes: Sequence[Scope], own_inputs: int) -> list[Value]:
    """Give the graphs the same further inputs, and return the outer values for them."""
    captured = list(dict.fromkeys(value for scope in scopes for value in scope.captures))
    for scope in scopes:
        graph = scope.graph
        inner = [scope.captures.get(value) or graph.add_input(value.type) for value in captured]
        graph.inputs[own_inputs:] = inner
    return captured
