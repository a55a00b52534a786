"""Branches and loops. Functions see outer values directly; only what changes is passed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from tucano import ops
from tucano.errors import InvalidModelError
from tucano.frontends.tensorflow.lower.flow.carrying import Carrier, FormChanged, shared_declaration
from tucano.frontends.tensorflow.lower.flow.tensor_list import Declared, TensorList
from tucano.frontends.tensorflow.lower.registry import Function, ValueOrHandle, as_value, lowers
from tucano.ir import DType, Value
from tucano.ir.dims import product
from tucano.ops import Builder

_Branch: TypeAlias = Callable[[], list[ValueOrHandle]]


def _truth(b: Builder, x: Value) -> Value:
    """A scalar is true unless it is zero or empty text. Any other tensor is unless it is empty."""
    if x.type.shape is None:
        return x if x.dtype is DType.BOOL else b.not_equal(x, 0)
    if not x.rank:
        zero = b.constant(b"" if x.dtype is DType.STRING else 0, x.dtype)
        return x if x.dtype is DType.BOOL else b.not_equal(x, zero)
    if isinstance(size := product(x.shape), int):
        return b.constant(size > 0)
    return b.min(b.add(ops.ShapeOf(x))) > 0


def _until_settled(b: Builder, build: Callable[[], list[ValueOrHandle]]) -> list[ValueOrHandle]:
    """Forms only ever become more general, so this ends."""
    noted = len(b.notes)
    while True:
        try:
            return build()
        except FormChanged:
            b.retract_notes(noted)


def _choose(
    b: Builder,
    condition: Value,
    arguments: Sequence[ValueOrHandle],
    if_true: _Branch,
    if_false: _Branch,
) -> list[ValueOrHandle]:
    if condition.constant is not None:
        return if_true() if condition.uniform else if_false()
    carrier = Carrier(arguments)
    traced: dict[_Branch, list[ValueOrHandle]] = {}

    def trace(branch: _Branch) -> list[Value]:
        results = traced[branch] = branch()
        if len({len(results) for results in traced.values()}) > 1:
            raise InvalidModelError("the branches differ in their number of results")
        carrier.check_arrays(b, results)
        return carrier.pack(b, results)

    def build() -> list[ValueOrHandle]:
        tensors = b.cond(condition, partial(trace, if_true), partial(trace, if_false))
        return carrier.unpack(b, tensors, list(map(shared_declaration, *traced.values())))

    return _until_settled(b, build)


@lowers("If", "StatelessIf", handles=True)
def if_(
    b: Builder,
    condition: ValueOrHandle,
    xs: list[ValueOrHandle],
    *,
    then_branch: Function,
    else_branch: Function,
) -> list[ValueOrHandle]:
    truth = _truth(b, as_value(b, condition))
    return _choose(b, truth, xs, partial(then_branch, b, xs), partial(else_branch, b, xs))


@lowers("Case", "StatelessCase", handles=True)
def case(
    b: Builder, index: ValueOrHandle, xs: list[ValueOrHandle], *, branches: list[Function]
) -> list[ValueOrHandle]:
    """A binary search. An index out of range takes the last branch."""
    chosen = as_value(b, index)
    if len(branches) > 2:
        chosen = b.select(chosen < 0, len(branches) - 1, chosen)

    def search(low: int, high: int) -> list[ValueOrHandle]:
        if high - low == 1:
            return branches[low](b, xs)
        middle = (low + high) // 2
        below = b.equal(chosen, low) if middle - low == 1 else chosen < middle
        return _choose(b, below, xs, partial(search, low, middle), partial(search, middle, high))

    return search(0, len(branches))


def _declarations(xs: Sequence[ValueOrHandle]) -> list[Declared]:
    return [x.declared for x in xs if isinstance(x, TensorList)]


def _loop(
    b: Builder,
    xs: list[ValueOrHandle],
    varying: list[int],
    test: Callable[[list[ValueOrHandle]], Value],
    step: Callable[[list[ValueOrHandle]], list[ValueOrHandle]],
) -> list[ValueOrHandle]:
    carrier = Carrier(xs)
    initial = [xs[i] for i in varying]
    like = list(initial)

    def unpack(tensors: Sequence[Value]) -> list[ValueOrHandle]:
        changed = dict(zip(varying, carrier.unpack(b, tensors, like), strict=True))
        return [changed.get(i, x) for i, x in enumerate(xs)]

    def body(*tensors: Value) -> list[Value]:
        results = step(unpack(tensors))
        results = [results[i] for i in varying]
        carrier.check_arrays(b, results)
        shared = list(map(shared_declaration, like, results))
        if _declarations(shared) != _declarations(like):
            like[:] = shared
            raise FormChanged
        return carrier.pack(b, results)

    def build() -> list[ValueOrHandle]:
        first = carrier.pack(b, initial)
        return unpack(b.while_loop(lambda *tensors: test(unpack(tensors)), body, first))

    try:
        return _until_settled(b, build)
    except InvalidModelError:
        # A body need not fit the shapes for which it never runs.
        entry = b.rehearse(lambda: [test(xs)], [])
        is_skipped = entry.outputs[0].uniform is False and not any(op.effect for op in entry)
        if not is_skipped:
            raise
        return xs


@lowers("While", "StatelessWhile", handles=True)
def while_(
    b: Builder, xs: list[ValueOrHandle], *, cond: Function, body: Function
) -> list[ValueOrHandle]:
    sources = body.passes_through
    if len(sources) != len(xs) or len(cond.passes_through) != 1:
        raise InvalidModelError("the loop's functions do not fit its operands")

    def test(arguments: list[ValueOrHandle]) -> Value:
        return _truth(b, as_value(b, cond(b, arguments)[0]))

    varying = [i for i, source in enumerate(sources) if source != i]
    return _loop(b, xs, varying, test, partial(body, b))


@lowers("For", handles=True)
def for_(
    b: Builder,
    start: ValueOrHandle,
    limit: ValueOrHandle,
    delta: ValueOrHandle,
    xs: list[ValueOrHandle],
    *,
    body: Function,
) -> list[ValueOrHandle]:
    stop, stride = as_value(b, limit), as_value(b, delta)
    sources = body.passes_through
    if len(sources) != len(xs):
        raise InvalidModelError("the loop's body does not fit its operands")

    def test(arguments: list[ValueOrHandle]) -> Value:
        i = as_value(b, arguments[0])
        return b.cond(stride > 0, lambda: [i < stop], lambda: [i > stop])[0]

    def step(arguments: list[ValueOrHandle]) -> list[ValueOrHandle]:
        return [as_value(b, arguments[0]) + stride, *body(b, arguments)]

    varying = [0, *(i for i, source in enumerate(sources, 1) if source != i)]
    return _loop(b, [as_value(b, start), *xs], varying, test, step)[1:]
