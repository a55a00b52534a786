"""CTC decoding, whose results are sparse tensors."""

from __future__ import annotations

from tucano import ops
from tucano.errors import InvalidModelError
from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.ir import DType, Value
from tucano.lib import beam_search, ctc
from tucano.lib.sizes import larger
from tucano.ops import Builder


def _sparse(b: Builder, labels: Value, emitted: Value) -> list[Value]:
    """The indices, values and shape of the emitted labels. Both operands are [batch, time]."""
    marks, at = b.cast(emitted, DType.INT32), b.add(ops.Where(emitted))
    places = b.add(ops.Cumsum(marks, b.constant(1), exclusive=True))
    values = b.cast(b.add(ops.GatherNd(labels, at)), DType.INT64)
    columns = b.cast(b.add(ops.GatherNd(places, at)), DType.INT64)
    shape = b.vector([b.dim(labels, 0), larger(b, b.max(b.sum(marks, 1)), 0)])
    return [b.stack([at[:, 0], columns], 1), values, b.cast(shape, DType.INT64)]


@decomposes("CTCGreedyDecoder")
def ctc_greedy(
    b: Builder, logits: Value, lengths: Value, *, merge_repeated: bool, blank_index: int
) -> list[Value]:
    path = ctc.best_path(b, logits, lengths, blank=blank_index, merge_repeated=merge_repeated)
    scores = ctc.path_scores(b, logits, path)
    return [*_sparse(b, path.labels, path.emitted), -b.sum(scores, 1, keep_dims=True)]


@decomposes("CTCBeamSearchDecoder")
def ctc_beam_search(
    b: Builder,
    logits: Value,
    lengths: Value,
    *,
    beam_width: int,
    top_paths: int,
    merge_repeated: bool,
) -> list[Value]:
    if top_paths > beam_width:
        raise InvalidModelError(f"it asks for {top_paths} paths of a beam of {beam_width}")
    paths, scores = beam_search.best_paths(b, logits, lengths, width=beam_width, count=top_paths)
    decoded = []
    for labels in b.unstack(paths, 1):
        emitted = (
            (labels >= 0) & ctc.differs_from_previous(b, labels) if merge_repeated else labels >= 0
        )
        decoded.append(_sparse(b, labels, emitted))
    return [*(part for parts in zip(*decoded, strict=True) for part in parts), scores]
