"""How what flows between nodes crosses the edge of a branch or a loop, as plain tensors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from enum import IntEnum, auto

from tucano.errors import UnsupportedError
from tucano.frontends.tensorflow.lower.flow.tensor_list import TensorArray, TensorList, known
from tucano.frontends.tensorflow.lower.registry import Handle, ValueOrHandle
from tucano.ir import Dim, DType, Symbol, Value
from tucano.ops import Builder
from tucano.ops.builder import Size


class FormChanged(Exception):
    """Something needs a more general form than it was traced with, so tracing starts again."""


class _Form(IntEnum):
    """How something crosses an edge. Each form can stand for the earlier ones."""

    HANDLE = auto()
    # It may also be an array's flow.
    TENSOR = auto()
    BLANK_LIST = auto()
    DENSE_LIST = auto()
    RAGGED_LIST = auto()
    # A list that an unconverted op made.
    OPAQUE_LIST = auto()


def _generality(x: ValueOrHandle) -> _Form:
    if isinstance(x, TensorList):
        if x.data is None:
            return _Form.BLANK_LIST
        return _Form.DENSE_LIST if x.shapes is None else _Form.RAGGED_LIST
    if isinstance(x, Handle):
        return _Form.HANDLE
    return _Form.OPAQUE_LIST if x.dtype is DType.VARIANT else _Form.TENSOR


class Carrier:
    """Packs results into tensors and back, each in the most general form that it has been seen in.

    Handles other than lists take no tensor, so they must be the same wherever they come from.
    """

    def __init__(self, arguments: Sequence[ValueOrHandle]) -> None:
        self._forms: list[ValueOrHandle] = []
        self._arrays = [x for x in arguments if isinstance(x, TensorArray)]
        # The tensors from outside, which can tell the sizes that a blank list must be given.
        held = (x.data if isinstance(x, TensorList) else x for x in arguments)
        self._outer = [x for x in held if isinstance(x, Value)]

    def pack(self, b: Builder, xs: Sequence[ValueOrHandle]) -> list[Value]:
        """Raises FormChanged if what was packed before must be packed again."""
        xs = [_current(b, x) for x in xs]
        before = self._forms or xs
        self._forms = [max(pair, key=_generality) for pair in zip(before, xs, strict=True)]
        if self._forms != before:
            raise FormChanged
        tensors = []
        for i, x in enumerate(xs):
            form = self._forms[i]
            if isinstance(form, TensorList):
                packed = self._as_list(b, x, form)
                if _generality(packed) > _generality(form):
                    self._forms[i] = packed
                    raise FormChanged
                tensors.append(packed.data or b.scalar(packed.count))
                if packed.shapes is not None:
                    tensors.append(packed.shapes)
            elif isinstance(form, Value):
                tensors.append(_as_tensor(b, x, form))
            elif x is not form:
                raise UnsupportedError(f"a {form.noun} is chosen at run time")
        return tensors

    def unpack(
        self, b: Builder, tensors: Sequence[Value], like: Sequence[ValueOrHandle]
    ) -> list[ValueOrHandle]:
        """`like` has what is declared about each list, in terms that are valid in this graph."""
        supply = iter(tensors)
        return [self._unpacked(b, supply, *pair) for pair in zip(self._forms, like, strict=True)]

    def check_arrays(self, b: Builder, results: Sequence[ValueOrHandle]) -> None:
        """Refuse a write to a tensor array that would not be seen outside."""
        leaving = {x.array for x in results if isinstance(x, TensorList)}
        if any(b.graph in array.latest and array not in leaving for array in self._arrays):
            raise UnsupportedError("the flow of a write to a tensor array does not leave its scope")

    @staticmethod
    def _unpacked(
        b: Builder, supply: Iterator[Value], form: ValueOrHandle, like: ValueOrHandle
    ) -> ValueOrHandle:
        if not isinstance(form, TensorList):
            return next(supply) if isinstance(form, Value) else form
        declared = like.declared if isinstance(like, TensorList) else None
        first = next(supply)
        items = TensorList(form.dtype, declared, first, array=form.array)
        if form.data is not None:
            items = items.holding(first, form.shapes and next(supply))
        if form.array is not None:
            form.array.latest[b.graph] = items
        return items

    def _as_list(self, b: Builder, x: ValueOrHandle, form: TensorList) -> TensorList:
        if not isinstance(x, TensorList) and form.array is not None:
            x = form.array.latest.get(b.graph, form.array.empty)
        if not isinstance(x, TensorList) or x.array is not form.array:
            raise UnsupportedError("a tensor list or array is exchanged for something else")
        if form.data is None:
            return x
        if x.data is None:
            x = x.allocated(b, [self._size(b, dim) for dim in form.data.shape[1:]])
        elif x.data.rank != form.data.rank:
            raise UnsupportedError("the elements of a list differ in rank")
        return x if form.shapes is None else x.ragged(b)

    def _size(self, b: Builder, dim: Dim) -> Size | None:
        if not isinstance(dim, Symbol):
            return dim
        for x in self._outer:
            if dim in (x.type.shape or ()):
                return b.dim(x, x.shape.index(dim))
            if x.type.shape == () and x.dtype is DType.INT32 and known(x) == dim:
                return x
        return None


def _as_tensor(b: Builder, x: ValueOrHandle, form: Value) -> Value:
    if isinstance(x, Value):
        return x
    return x.as_operand(b) if form.dtype is DType.VARIANT else x.read(b)


def _current(b: Builder, x: ValueOrHandle) -> ValueOrHandle:
    return x.array.latest.get(b.graph, x) if isinstance(x, TensorList) and x.array else x


def shared_declaration(first: ValueOrHandle, second: ValueOrHandle) -> ValueOrHandle:
    """`first`, with only as much of a list's declared shape as holds for `second` too."""
    if not isinstance(first, TensorList) or not isinstance(second, TensorList):
        return first
    mine, theirs = first.declared, second.declared
    if mine is None or theirs is None or len(mine) != len(theirs):
        return TensorList(first.dtype, None)
    pairs = zip(mine, theirs, strict=True)
    return TensorList(first.dtype, tuple(x if x == y else None for x, y in pairs))
