"""A list of tensors, held as one dense tensor whose first axis counts the elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tucano import ops
from tucano.errors import InvalidModelError, UnsupportedError
from tucano.frontends.tensorflow.lower.registry import Handle
from tucano.ir import Dim, DType, Graph, Symbol, TensorType, UnknownRankError, Value
from tucano.ops import Builder
from tucano.ops.builder import Size

# What a model states about the shape of all elements. None is an unknown size, or rank.
Declared: TypeAlias = tuple[Size | None, ...] | None


def known(size: Size) -> Dim:
    """What a size is known to be equal to."""
    return size if isinstance(size, int) else (size.elements or [Symbol()])[0]


def as_size(b: Builder, x: Value) -> Size:
    """An integer tensor of one element as a size."""
    return x.ints[0] if x.ints else b.scalar(b.reshape(x, []))


def declared_shape(b: Builder, shape: Value) -> Declared:
    """Read an `element_shape` operand. A size that may turn out to be -1 counts as unknown."""
    if shape.dtype.is_float:
        raise InvalidModelError(f"the shape of a list's elements cannot be {shape.type}")
    if shape.type.shape is None or shape.rank != 1 or (sizes := shape.elements) is None:
        return None
    return tuple(
        (size if size >= 0 else None)
        if isinstance(size, int)
        else (None if size.may_be_negative else b.scalar(b.index(shape, axis)))
        for axis, size in enumerate(sizes)
    )


def larger(b: Builder, x: Size, y: Size) -> Size:
    if isinstance(difference := known(x) - known(y), int):
        return x if difference >= 0 else y
    return b.maximum(x, y)


def zeros(b: Builder, sizes: Sequence[Size], dtype: DType) -> Value:
    return b.fill(sizes, b"" if dtype is DType.STRING else 0, dtype)  # type: ignore[arg-type]


class TensorArray(Handle):
    """A TensorFlow 1 array. Its contents are a `TensorList` that travels as its flow."""

    noun = "tensor array"

    def __init__(self, dtype: DType, size: Size, declared: Declared, grows: bool) -> None:
        self.grows = grows
        self.empty = TensorList(dtype, declared, size, array=self)
        # An array changes in place, so an op sees its latest contents whichever flow it is given.
        self.latest: dict[Graph, TensorList] = {}


class TensorList(Handle):
    """An immutable list, in one of three forms.

    Blank: nothing is written, and there is only a `count`. Dense: `data` stacks the elements, with
    zeros for unwritten ones. Ragged: they may differ in shape, so each is padded in `data`, and
    `shapes` has a row with its true shape, or with -1 if it is unwritten.
    """

    noun = "tensor list"

    def __init__(
        self,
        dtype: DType,
        declared: Declared,
        count: Size = 0,
        data: Value | None = None,
        shapes: Value | None = None,
        array: TensorArray | None = None,
    ) -> None:
        if dtype in (DType.VARIANT, DType.RESOURCE):
            raise UnsupportedError("a list of lists or of resources cannot be made a tensor")
        self.dtype = dtype
        self.declared = declared
        self.count = count
        self.data = data
        self.shapes = shapes
        self.array = array

    def holding(self, data: Value, shapes: Value | None = None) -> TensorList:
        return TensorList(self.dtype, self.declared, 0, data, shapes, self.array)

    def length(self, b: Builder) -> Size:
        return self.count if self.data is None else b.dim(self.data, 0)

    def declaring(self, more: Declared) -> TensorList:
        """The same list, with what an op adds to the declared shape."""
        declared = self.declared if more is None else more
        if self.declared is not None and more is not None:
            if len(self.declared) != len(more):
                raise InvalidModelError("the ranks stated for a list's elements differ")
            pairs = zip(self.declared, more, strict=True)
            declared = tuple(new if old is None else old for old, new in pairs)
        return TensorList(self.dtype, declared, self.count, self.data, self.shapes, self.array)

    def allocated(self, b: Builder, sizes: Sequence[Size | None]) -> TensorList:
        """A blank list as zeros, with room for elements of these sizes where none are declared."""
        sizes = self.declaring(tuple(sizes)).declared or ()
        room = [0 if size is None else size for size in sizes]
        dense = self.holding(zeros(b, [self.count, *room], self.dtype))
        if None not in sizes:
            return dense
        return self.holding(dense.tensor(b), b.fill([self.count, len(room)], -1, DType.INT32))

    def ragged(self, b: Builder) -> TensorList:
        if self.shapes is not None:
            return self
        length, *sizes = b.dims(data := self.tensor(b))
        return self.holding(data, b.broadcast_to(b.vector(sizes), [length, len(sizes)]))

    def tensor(self, b: Builder) -> Value:
        """`data`, which for a blank list is zeros of the declared shape."""
        if self.data is not None:
            return self.data
        if self.declared is None or None in self.declared:
            cause = "a list is read before anything tells the shape of its elements"
            raise UnsupportedError(cause, "Give the list a full element_shape.")
        return self.allocated(b, self.declared).tensor(b)

    # Reading.

    def get(self, b: Builder, index: Size) -> Value:
        if self.data is None:
            return b.squeeze(TensorList(self.dtype, self.declared, 1).tensor(b), 0)
        item = b.gather(self.data, b.scalar(index))
        if self.shapes is None:
            return item
        return self._cropped(b, item, b.gather(self.shapes, b.scalar(index)))

    def take(self, b: Builder, indices: Value) -> TensorList:
        if counts_to(indices, known(self.length(b))):
            return self
        return self.holding(
            b.gather(self.tensor(b), indices), self.shapes and b.gather(self.shapes, indices)
        )

    def stack(self, b: Builder) -> Value:
        """The elements, which must have one shape by now."""
        data = self.tensor(b)
        if self.shapes is None:
            return data
        # The padding may be left from an element that is gone.
        return self._cropped(b, data, b.concat([b.vector([-1]), _largest(b, self.shapes)]))

    def _cropped(self, b: Builder, x: Value, sizes: Value) -> Value:
        op = ops.Slice(x, b.vector([0] * x.rank), sizes)
        declared = self.declared or ()
        dims = list(op.infer().shape or ())
        for axis, size in enumerate(declared, x.rank - len(declared)):
            dims[axis] = dims[axis] if size is None else known(size)
        return b.add(op, x.type.with_shape(dims))

    def concatenate(self, b: Builder) -> tuple[Value, Value]:
        """The elements joined on their first axis, and its length in each."""
        data = self.tensor(b)
        if data.rank < 2:
            raise InvalidModelError("a list of scalars cannot be concatenated")
        length, rows, *rest = b.dims(data)
        joined = b.reshape(data, [length * rows, *rest])
        if self.shapes is None:
            return joined, b.cast(b.fill([length], b.scalar(rows)), DType.INT64)
        lengths = b.gather(self.shapes, 0, axis=1)
        lengths = b.select(lengths < 0, rows, lengths)
        real = b.reshape(b.range(rows) < b.expand_dims(lengths, 1), [-1])
        joined = b.gather(joined, b.reshape(b.add(ops.Where(real)), [-1]))
        if rest and (self.declared is None or None in self.declared[1:]):
            sizes = b.concat([b.vector([-1]), _largest(b, self.shapes)[1:]])
            joined = b.slice(joined, [0] * joined.rank, sizes)
        return joined, b.cast(lengths, DType.INT64)

    # Writing.

    def resize(self, b: Builder, length: Size) -> TensorList:
        if self.data is None:
            return TensorList(self.dtype, self.declared, length, array=self.array)
        excess = known(self.length(b)) - known(length)
        if excess == 0:
            return self
        longer = self.extended(b, length)
        if isinstance(excess, int) and excess < 0:
            return longer
        return longer._map(b, lambda x, _: _first_rows(b, x, length))

    def extended(self, b: Builder, least: Size) -> TensorList:
        """With unwritten elements added, if it is shorter than this."""
        length = self.length(b)
        if self.data is None:
            return self.resize(b, larger(b, length, least))
        more = larger(b, least - length, 0)
        return self._map(
            b, lambda x, blank: b.pad(x, [(0, more), *[(0, 0)] * (x.rank - 1)], blank or None)
        )

    def _map(self, b: Builder, change: Callable[[Value, int], Value]) -> TensorList:
        """Change both tensors alike. `change` also receives what marks an unwritten element."""
        return self.holding(change(self.tensor(b), 0), self.shapes and change(self.shapes, -1))

    def set(self, b: Builder, index: Size, item: Value) -> TensorList:
        mine, new = self._aligned(b, self.of_rows(b, b.expand_dims(self._ranked(b, item), 0)))

        def write(x: Value, row: Value) -> Value:
            if x.shape[0] == 1 and x.shape == row.shape:
                return row
            return b.add(ops.DynamicUpdateSlice(x, row, b.vector([index, *[0] * (x.rank - 1)])))

        return mine._zip(b, new, write)

    def push(self, b: Builder, item: Value) -> TensorList:
        return self.followed_by(b, self.of_rows(b, b.expand_dims(self._ranked(b, item), 0)))

    def followed_by(self, b: Builder, other: TensorList) -> TensorList:
        if other.data is None:
            return self.extended(b, self.length(b) + other.count)
        if known(self.length(b)) == 0:
            return self.holding(other.data, other.shapes)
        mine, other = self._aligned(b, other)
        return mine._zip(b, other, lambda x, y: b.concat([x, y]))

    def scatter(self, b: Builder, indices: Value, new: TensorList, grow: bool) -> TensorList:
        """Write each of the new elements at its index."""
        length, count = self.length(b), new.length(b)
        if counts_to(indices, known(count)) and known(length) in (known(count), 0):
            return self.holding(new.tensor(b), new.shapes)
        indices = b.vector(indices)
        mine = self
        if grow:
            mine = self.extended(b, as_size(b, b.max(b.concat([indices, b.vector([-1])])) + 1))
            length = mine.length(b)
        # Each slot takes its last writer, which is its old element if there is no other.
        slots = b.concat([b.range(length), indices])
        writers = b.range(length + count)
        chosen = b.add(ops.UnsortedSegmentMax(writers, slots, b.scalar(length)))
        return mine.followed_by(b, new).take(b, chosen)

    def of_rows(self, b: Builder, rows: Value) -> TensorList:
        """A list like this one, of a tensor's rows."""
        if rows.dtype is not self.dtype:
            raise InvalidModelError(f"a list of {self.dtype} cannot take {rows.dtype}")
        if rows.type.shape is None and self.declared is not None:
            sizes = b.shape_of(rows)
            rows = b.reshape(rows, [sizes[axis] for axis in range(len(self.declared) + 1)])
        if not rows.rank:
            raise InvalidModelError("a scalar cannot be cut into a list")
        return self.holding(rows)

    def of_pieces(self, b: Builder, x: Value, lengths: Value) -> TensorList:
        """A list like this one, of pieces of `x` with these lengths on the first axis."""
        lengths, rest = b.vector(lengths), b.dims(x)[1:]
        count = b.dim(lengths, 0)
        if (rows := lengths.uniform) is not None:
            return self.of_rows(b, b.reshape(x, [count, rows, *rest]))
        longest = as_size(b, b.max(b.concat([lengths, b.vector([0])])))
        starts = b.add(ops.Cumsum(lengths, b.scalar(0), exclusive=True))
        places = b.minimum(b.expand_dims(starts, 1) + b.range(longest), b.dim(x, 0) - 1)
        columns = [lengths, *(b.fill([count], b.scalar(size)) for size in rest)]
        return self.holding(b.gather(x, places), b.stack(columns, 1))

    def _ranked(self, b: Builder, item: Value) -> Value:
        if item.type.shape is not None:
            return item
        if self.declared is None:
            raise UnknownRankError
        sizes = b.shape_of(item)
        pairs = enumerate(self.declared)
        return b.reshape(item, [sizes[axis] if size is None else size for axis, size in pairs])

    def _aligned(self, b: Builder, other: TensorList) -> tuple[TensorList, TensorList]:
        """Both lists in one form, with equal room for each element."""
        theirs = other.tensor(b)
        mine = self.allocated(b, b.dims(theirs)[1:]) if self.data is None else self
        ours = mine.tensor(b)
        if ours.rank != theirs.rank:
            raise UnsupportedError("the elements of a list differ in rank")
        declared = self.declared or [None] * (ours.rank - 1)
        differing = [
            axis
            for axis, size in enumerate(declared, 1)
            if size is None and ours.shape[axis] != theirs.shape[axis]
        ]
        if not differing and mine.shapes is None and other.shapes is None:
            return mine, other

        def padded(short: TensorList, x: Value, y: Value) -> TensorList:
            amounts = [
                (0, larger(b, b.dim(y, axis) - b.dim(x, axis), 0) if axis in differing else 0)
                for axis in range(x.rank)
            ]
            return self.holding(b.pad(x, amounts), short.ragged(b).shapes)

        return padded(mine, ours, theirs), padded(other, theirs, ours)

    def _zip(
        self, b: Builder, other: TensorList, join: Callable[[Value, Value], Value]
    ) -> TensorList:
        shapes = self.shapes and other.shapes and join(self.shapes, other.shapes)
        return self.holding(join(self.tensor(b), other.tensor(b)), shapes)

    def as_operand(self, b: Builder) -> Value:
        """A real list, for a node that stays a TensorFlow op."""
        if self.shapes is not None or self.array is not None:
            return self.read(b)
        sizes = [-1 if size is None else size for size in self.declared or ()]
        shape = b.scalar(-1) if self.declared is None else b.vector(sizes)
        op, inputs = "TensorListReserve", [shape, b.scalar(self.count)]
        if self.data is not None:
            op, inputs = "TensorListFromTensor", [self.data, shape]
        attributes = {"element_dtype": self.dtype, "shape_type": DType.INT32}
        types = (TensorType(DType.VARIANT, ()),)
        return b.add(ops.TfOp(list(inputs), types, op, attributes, follows=True))


def counts_to(indices: Value, count: Dim) -> bool:
    """Whether these are known to be 0, 1, ... up to the count."""
    if indices.constant is not None:
        return indices.type.shape == (count,) and indices.ints == list(range(indices.constant.size))
    match indices.producer:
        case ops.Range() as op if op.start.uniform == 0 and op.delta.uniform == 1:
            return known(op.limit) == count
    return False


def _first_rows(b: Builder, x: Value, count: Size) -> Value:
    return b.slice(x, [0] * x.rank, [count, *[-1] * (x.rank - 1)])


def _largest(b: Builder, shapes: Value) -> Value:
    """The greatest size on each axis, or -1 if no element is written."""
    return b.max(b.pad(shapes, [(0, 1), (0, 0)], -1), 0)
