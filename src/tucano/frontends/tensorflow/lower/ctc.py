"""Greedy CTC decoding, whose result is a sparse tensor."""

from __future__ import annotations

from tucano import ops
from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.ir import DType, Value
from tucano.lib import ctc
from tucano.lib.sizes import dims_of, larger
from tucano.ops import Builder


@decomposes("CTCGreedyDecoder")
def ctc_greedy(
    b: Builder, logits: Value, lengths: Value, *, merge_repeated: bool, blank_index: int
) -> list[Value]:
    path = ctc.best_path(b, logits, lengths, blank=blank_index, merge_repeated=merge_repeated)
    batch = dims_of(b, logits, 3)[1]
    marks, at = b.cast(path.emitted, DType.INT32), b.add(ops.Where(path.emitted))
    places = b.add(ops.Cumsum(marks, b.constant(1), exclusive=True))
    labels = b.cast(b.add(ops.GatherNd(path.labels, at)), DType.INT64)
    columns = b.cast(b.add(ops.GatherNd(places, at)), DType.INT64)
    shape = b.vector([batch, larger(b, b.max(b.sum(marks, 1)), 0)])
    scores = ctc.path_scores(b, logits, path)
    indices = b.stack([at[:, 0], columns], 1)
    return [indices, labels, b.cast(shape, DType.INT64), -b.sum(scores, 1, keep_dims=True)]
