"""Decoding for connectionist temporal classification."""

from __future__ import annotations

from typing import NamedTuple

from tucano import ops
from tucano.ir import Value
from tucano.lib.axes import first_along, pad_axis
from tucano.lib.sizes import dims_of
from tucano.ops import Builder


class Path(NamedTuple):
    """Each field is [batch, time]."""

    labels: Value
    # Whether the step lies within its sequence's length.
    running: Value
    # Whether its label is part of the decoded sequence.
    emitted: Value


def best_path(
    b: Builder, logits: Value, lengths: Value, *, blank: int, merge_repeated: bool
) -> Path:
    """The likeliest labels, of logits [time, batch, class]. A negative blank is from the end."""
    steps, _, classes = dims_of(b, logits, 3)
    labels = b.transpose(b.add(ops.ArgMax(logits, b.constant(2))), [1, 0])
    running = b.range(steps) < lengths[:, None]
    emitted = running & b.not_equal(labels, blank + classes if blank < 0 else blank)
    if merge_repeated:
        emitted &= differs_from_previous(b, labels)
    return Path(labels, running, emitted)


def differs_from_previous(b: Builder, labels: Value) -> Value:
    """Of labels [batch, time]. Before the first stands -1."""
    return b.not_equal(
        labels, first_along(b, pad_axis(b, labels, 1, 1, 0, -1), 1, b.dim(labels, 1))
    )


def path_scores(b: Builder, logits: Value, path: Path) -> Value:
    """The logit of each label of the path, and zero past the sequence's length."""
    return b.select(path.running, b.transpose(b.max(logits, 2), [1, 0]), 0)
