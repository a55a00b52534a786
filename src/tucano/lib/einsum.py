"""Einsum and its special cases, each pair of operands as one product with the fewest transposes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from tucano import ops
from tucano.errors import InvalidModelError
from tucano.ir import Value
from tucano.ir.dims import normalize_axis
from tucano.lib.axes import ranked
from tucano.lib.sizes import product
from tucano.ops import Builder, Size

# A letter, or an axis of the ellipsis counted from its end.
Label: TypeAlias = str | int
Labels: TypeAlias = list[Label]

# What an open dimension is taken to be when plans are compared.
_TYPICAL_SIZE = 32


class _Term(NamedTuple):
    """A tensor, with a label for each axis."""

    value: Value
    labels: Labels

    def sizes(self, b: Builder, labels: Iterable[Label]) -> list[Size]:
        """One for a label that it lacks."""
        return [b.dim(self.value, self.labels.index(c)) if c in self.labels else 1 for c in labels]

    def ordered(self, b: Builder, labels: Sequence[Label]) -> Value:
        """Transposed to the order that its labels have among these."""
        return b.transpose(self.value, [self.labels.index(c) for c in labels if c in self.labels])

    def grouped(self, b: Builder, groups: Sequence[Labels]) -> Value:
        """With one axis for each group of labels."""
        ordered = self.ordered(b, [c for group in groups for c in group])
        return b.reshape(ordered, [product(self.sizes(b, group)) for group in groups])

    @property
    def is_weights(self) -> bool:
        source = self.value.producer
        return (source.x if isinstance(source, ops.FakeQuant) else self.value).constant is not None


class _Plan(NamedTuple):
    """x[batch, rows, inner] times y[batch, inner, columns], either of them perhaps transposed."""

    x: _Term
    y: _Term
    batch: Labels
    rows: Labels
    inner: Labels
    columns: Labels
    adj_x: bool
    adj_y: bool

    @property
    def x_groups(self) -> list[Labels]:
        if not self.batch and not self.adj_x and self.rows:
            return [*([c] for c in self.rows), self.inner]  # they broadcast as they are
        matrix = [self.inner, self.rows] if self.adj_x else [self.rows, self.inner]
        return [*([c] for c in self.batch), *matrix]

    @property
    def y_groups(self) -> list[Labels]:
        matrix = [self.columns, self.inner] if self.adj_y else [self.inner, self.columns]
        return [*([c] for c in self.batch), *matrix]

    @property
    def labels(self) -> Labels:
        return self.batch + self.rows + self.columns

    def cost(self, output: Labels, sizes: dict[Label, int]) -> tuple[int, int]:
        """How many elements its transposes move; then how many operands it takes transposed."""

        def moved(before: Labels, after: Iterable[Label]) -> int:
            same = [c for c in before if sizes[c] != 1] == [c for c in after if sizes[c] != 1]
            return 0 if same else math.prod(sizes[c] for c in before)

        sides = (self.x, self.x_groups), (self.y, self.y_groups)
        total = sum(moved(t.labels, itertools.chain(*g)) for t, g in sides if not t.is_weights)
        return total + moved(self.labels, output), self.adj_x + self.adj_y


def _labels(subscripts: str, spanned: int) -> Labels:
    before, ellipsis, after = subscripts.partition("...")
    if spanned < 0 or (spanned and not ellipsis) or "." in before + after:
        raise InvalidModelError(f"the subscripts {subscripts!r} do not fit their tensor's rank")
    return [*before, *range(-spanned, 0), *after]


def _parse(
    b: Builder, subscripts: list[str], result: str, xs: list[Value]
) -> tuple[list[_Term], Labels]:
    terms = []
    for letters, x in zip(subscripts, xs, strict=True):
        named = len(letters.replace("...", ""))
        x = x if "..." in letters else ranked(b, x, named)
        terms.append(_Term(x, _labels(letters, x.rank - named)))
    known = {c for term in terms for c in term.labels}
    output = _labels(result, sum(isinstance(c, int) for c in known))
    if not known.issuperset(output):
        raise InvalidModelError(f"the result {result!r} has a label that no operand has")
    return terms, output


def _without_repeats(b: Builder, term: _Term) -> _Term:
    """The diagonal along each label that occurs more than once."""
    for label in dict.fromkeys(term.labels):
        if (count := term.labels.count(label)) > 1:
            axes = sorted(range(len(term.labels)), key=lambda a: term.labels[a] == label)
            others = [c for c in term.labels if c != label]
            *sizes, size = term.sizes(b, [*others, label])
            flat = b.reshape(b.transpose(term.value, axes), [*sizes, product([size] * count)])
            step = sum(product([size] * power) for power in range(count))
            term = _Term(flat[..., ::step], [*others, label])
    return term


def _summed(b: Builder, term: _Term, needed: Labels) -> _Term:
    axes = [axis for axis, c in enumerate(term.labels) if c not in needed]
    return _Term(b.sum(term.value, axes), [c for c in term.labels if c in needed]) if axes else term


def _plans(first: _Term, second: _Term, output: Labels) -> Iterator[_Plan]:
    shared = set(first.labels) & set(second.labels)
    batch, inner = shared.intersection(output), shared.difference(output)
    pairs = [(first, second), (second, first)]
    if dense := not batch and first.is_weights != second.is_weights:
        pairs = [(second, first) if first.is_weights else (first, second)]

    def orders(labels: set[Label], *models: Labels) -> list[Labels]:
        found = (tuple(c for c in model if c in labels) for model in models)
        return [list(order) for order in dict.fromkeys(found)]

    for x, y in pairs:
        choices = (
            orders(batch, output, x.labels, y.labels),
            orders(set(x.labels) - shared, output, x.labels),
            orders(inner, x.labels, y.labels),
            orders(set(y.labels) - shared, output, y.labels),
        )
        for groups in itertools.product(*choices):
            for adjoint in itertools.product([False] if dense else [False, True], repeat=2):
                yield _Plan(x, y, *groups, *adjoint)


def _contract(b: Builder, first: _Term, second: _Term, output: Labels) -> _Term:
    sizes: dict[Label, int] = {}
    for term in (first, second):
        for label, size in zip(term.labels, term.value.shape, strict=True):
            sizes[label] = max(sizes.get(label, 0), size if type(size) is int else _TYPICAL_SIZE)
    plan = min(_plans(first, second, output), key=lambda plan: plan.cost(output, sizes))
    x, y = plan.x.grouped(b, plan.x_groups), plan.y.grouped(b, plan.y_groups)
    result = b.matmul(x, y, plan.adj_x, plan.adj_y)
    batch = [b.dim(result, axis) for axis in range(len(plan.batch))]
    shape = [*batch, *plan.x.sizes(b, plan.rows), *plan.y.sizes(b, plan.columns)]
    return _Term(b.reshape(result, shape), plan.labels)


def _multiply(b: Builder, terms: list[_Term], output: Labels) -> _Term:
    """With nothing to sum over, the product broadcasts."""
    factors = []
    for term in terms:
        first = min(map(output.index, term.labels), default=len(output))
        factors.append(term.grouped(b, [[c] for c in output[first:]]))
    return _Term(factors[0] * factors[1], output)


def _with_repeats(b: Builder, term: _Term, output: Labels) -> Value:
    """A label that the result repeats puts the values on that diagonal, among zeros."""
    result = term.ordered(b, list(dict.fromkeys(output)))
    repeats = [axis for axis, c in enumerate(output) if output.index(c) != axis]
    result = b.expand_dims(result, *repeats)
    for axis in repeats:
        positions = b.range(b.dim(result, original := output.index(output[axis])))
        u, v = (b.reshape(positions, [-1] + [1] * (len(output) - 1 - a)) for a in (original, axis))
        result = b.select(b.equal(u, v), result, 0)
    return result


def _sum_of_products(b: Builder, terms: list[_Term], output: Labels) -> Value:
    """Of one or two terms, over the labels that the output lacks."""
    distinct = list(dict.fromkeys(output))
    terms = [_without_repeats(b, term) for term in terms]
    if len(terms) == 1:
        return _with_repeats(b, _summed(b, terms[0], distinct), output)
    x, y = (_summed(b, term, distinct + other.labels) for term, other in (terms, terms[::-1]))
    if set(x.labels).issubset(distinct):
        return _with_repeats(b, _multiply(b, [x, y], distinct), output)
    return _with_repeats(b, _contract(b, x, y, distinct), output)


def einsum(b: Builder, equation: str, operands: Sequence[Value]) -> Value:
    """As NumPy's, with the result implied if the equation has none. It works from left to right."""
    inputs, arrow, result = equation.replace(" ", "").partition("->")
    subscripts, xs = inputs.split(","), list(operands)
    if len(subscripts) != len(xs):
        raise InvalidModelError(f"the equation {equation!r} does not fit {len(xs)} operands")
    dots = "..." if "..." in inputs else ""
    if not arrow:
        once = (letter for letter in inputs if letter.isalpha() and inputs.count(letter) == 1)
        result = dots + "".join(sorted(once))
    while len(xs) > 2:
        pair, later = "".join(subscripts[:2]), "".join(subscripts[2:]) + result
        kept = dots + "".join(c for c in dict.fromkeys(pair) if c.isalpha() and c in later)
        xs[:2] = [_sum_of_products(b, *_parse(b, subscripts[:2], kept, xs[:2]))]
        subscripts[:2] = [kept]
    return _sum_of_products(b, *_parse(b, subscripts, result, xs))


def dot_general(
    b: Builder,
    x: Value,
    y: Value,
    summed: Iterable[tuple[int, int]],
    batch: Iterable[tuple[int, int]] = (),
) -> Value:
    """The product, summed over some pairs of an axis of `x` and an axis of `y`.

    The result has the `batch` pairs, then the other axes of `x`, then those of `y`.
    """

    def partners(pairs: Iterable[tuple[int, int]]) -> dict[int, int]:
        return {normalize_axis(j, y.rank): normalize_axis(i, x.rank) for i, j in pairs}

    leading = partners(batch)
    shared = leading | partners(summed)
    left: Labels = list(range(x.rank))
    right: Labels = [shared.get(axis, x.rank + axis) for axis in range(y.rank)]
    free = [label for label in left + right if label not in shared.values()]
    return _sum_of_products(b, [_Term(x, left), _Term(y, right)], [*leading.values(), *free])
