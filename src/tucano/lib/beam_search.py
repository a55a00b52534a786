"""CTC's beam search, as loops over the batch and over time. The last class is the blank.

It finds what TensorFlow's decoder finds, which tries one longer prefix after another.
"""

from __future__ import annotations

from typing import NamedTuple

from tucano import ops
from tucano.errors import InvalidModelError
from tucano.ir import DType, Value
from tucano.lib.activations import softmax
from tucano.lib.axes import ranked
from tucano.lib.loops import collect, repeat
from tucano.lib.sizes import static_size
from tucano.lib.sorting import top_k
from tucano.ops import Builder

# The logarithm of no probability. It is finite, so that a difference of two is no NaN.
_IMPOSSIBLE = -1e30


class _Beam(NamedTuple):
    """Prefixes, the likeliest first. A place that is not taken yet is impossible."""

    # The log probabilities of all of a prefix's alignments, and of those that end in each way.
    total: Value
    in_blank: Value
    in_label: Value
    # [width, time + 1], with -1 after the end.
    labels: Value
    lengths: Value
    last: Value
    # For each pair, how many labels they start with in common.
    shared: Value


def best_paths(b: Builder, logits: Value, lengths: Value, *, width: int, count: int) -> list[Value]:
    """Of logits [time, batch, class]: labels [batch, count, time + 1], and their log probabilities.

    After the end of a path stands -1.
    """
    logits = ranked(b, logits, 3)
    if static_size(logits, 2, "the number of classes") < 2:
        raise InvalidModelError(f"logits of {logits.type} have no class but the blank")
    steps, batch, _ = b.dims(logits)
    scores = b.maximum(softmax(b, logits, [2], log=True), _IMPOSSIBLE)
    impossible = b.fill([width], _IMPOSSIBLE, logits.dtype)
    certain = b.select(b.range(width) < 1, 0, impossible)
    empty = _Beam(
        *(certain, certain, impossible),
        labels=b.fill([width, steps + 1], -1, DType.INT32),
        lengths=b.fill([width], 0, DType.INT32),
        last=b.fill([width], -1, DType.INT32),
        shared=b.fill([width, width], 0, DType.INT32),
    )

    def search(example: Value) -> tuple[list[Value], list[Value]]:
        own = b.gather(scores, example, 1)

        def step(time: Value, *beam: Value) -> _Beam:
            return _advanced(b, _Beam(*beam), b.gather(own, time), width)

        beam = _Beam(*repeat(b, b.gather(lengths, example), step, empty, unrolled=0))
        return [beam.labels[:count], beam.total[:count]], []

    paths = b.fill([batch, count, steps + 1], -1, DType.INT32)
    return collect(b, batch, search, [paths, b.fill([batch, count], 0, logits.dtype)], unrolled=1)


def _either(b: Builder, x: Value, y: Value) -> Value:
    """The logarithm of the sum of two probabilities."""
    return b.maximum(b.maximum(x, y) + b.log(1 + b.exp(-b.abs(x - y))), _IMPOSSIBLE)


def _count(b: Builder, truths: Value) -> Value:
    return b.sum(b.cast(truths, DType.INT32), -1)


def _advanced(b: Builder, beam: _Beam, scores: Value, width: int) -> _Beam:
    """After one more step, in which the classes have these log probabilities."""
    symbols = static_size(scores, 0, "the number of classes") - 1
    is_taken = beam.total > _IMPOSSIBLE / 2
    # [prefix, other]: whether the other is this one without its last label.
    extends = b.equal(beam.shared, beam.lengths) & b.equal(beam.lengths[:, None], beam.lengths + 1)
    extends = extends & is_taken & is_taken[:, None]
    parents = b.add(ops.ArgMax(b.cast(extends, DType.INT32), b.constant(1)))
    has_parent, last = b.any(extends, 1), b.maximum(beam.last, 0)

    # [prefix, label]. A label follows itself only after a blank.
    repeats = b.equal(beam.last[:, None], b.range(symbols))
    longer = b.select(repeats, beam.in_blank[:, None], beam.total[:, None]) + scores[:symbols]
    from_parent = b.gather(b.reshape(longer, [-1]), parents * symbols + last)
    in_label = _either(
        b, beam.in_label + b.gather(scores, last), b.select(has_parent, from_parent, _IMPOSSIBLE)
    )
    in_blank = b.maximum(beam.total + scores[symbols], _IMPOSSIBLE)
    total = _either(b, in_blank, in_label)

    present = b.matmul(b.cast(extends, DType.FLOAT32), b.cast(repeats, DType.FLOAT32), adj_x=True)
    longer = b.select(present > 0.5, _IMPOSSIBLE, b.maximum(longer, _IMPOSSIBLE))
    barren = _barren(b, total, longer, b.select(has_parent, parents, width), last, width)
    longer = b.select(barren[:, None], _IMPOSSIBLE, longer)

    best, chosen = top_k(b, b.concat([total, b.reshape(longer, [-1])]), width)
    is_new, place = chosen >= width, b.maximum(chosen - width, 0)
    source = b.select(is_new, place // symbols, chosen)
    last = b.select(is_new, place % symbols, b.gather(beam.last, source))
    lengths, labels = b.gather(beam.lengths, source), b.gather(beam.labels, source)
    is_end = b.equal(b.range(b.dim(labels, 1)), b.select(is_new, lengths, -1)[:, None])
    labels = b.select(is_end, last[:, None], labels)
    # No prefix has gained more than one label, so no pair has more than one more in common.
    shared = b.gather(b.gather(beam.shared, source), source, 1)
    following = b.gather(labels, shared, 1, batch_dims=1)
    agree = b.equal(following, b.transpose(following, [1, 0])) & (following >= 0)
    return _Beam(
        total=best,
        in_blank=b.select(is_new, _IMPOSSIBLE, b.gather(in_blank, source)),
        in_label=b.select(is_new, best, b.gather(in_label, source)),
        labels=labels,
        lengths=lengths + b.cast(is_new, DType.INT32),
        last=last,
        shared=shared + b.cast(agree, DType.INT32),
    )


def _barren(
    b: Builder, total: Value, longer: Value, parents: Value, last: Value, width: int
) -> Value:
    """The prefixes that TensorFlow does not extend. A parent of `width` stands for none.

    It extends them in order, label by label, and each new one may push the worst out of the beam.
    One that is out by the time its parent comes to its label is forgotten, and loses its turn.
    """
    places, symbols = b.range(width), static_size(longer, 1, "the number of classes")
    is_later, parents = parents < places, b.minimum(parents, width - 1)
    own_score = total[:, None]
    siblings = (b.gather(longer, parents) > own_score) & (b.range(symbols) < last[:, None])
    certain = _count(b, total > own_score) + _count(b, siblings)
    # [prefix, other]: how many better ones come of the other, unless that is barren itself.
    rivals = top_k(b, longer, width)[0] if symbols > width else longer
    better = b.select(places < parents[:, None], _count(b, rivals > total[:, None, None]), 0)

    def revise(barren: Value, _: Value) -> list[Value]:
        is_out = certain + b.sum(b.select(barren, 0, better), 1) >= width
        revised = is_out & is_later & ~b.gather(barren, parents)
        return [revised, b.any(b.not_equal(revised, barren))]

    # Each depends only on those before it, so this settles.
    start = [b.fill([width], False, DType.BOOL), b.constant(True)]
    return b.while_loop(lambda _, changed: changed, revise, start)[0]
