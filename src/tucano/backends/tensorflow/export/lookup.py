"""Sorted lookups, locality-sensitive hashes and skip-grams."""

from __future__ import annotations

from itertools import islice

import numpy as np

from tucano import ops
from tucano.backends.tensorflow.export.nodes import node, nodes, pinned
from tucano.errors import UnsupportedError
from tucano.ir import DType, Symbol, TensorType, Value
from tucano.ops import Builder
from tucano.rewrite import rule

_MOST_PATTERNS = 1 << 16
_SPACE = r"[ \t\n\v\f\r]"
_WORDS = TensorType(DType.STRING, (Symbol(),))


@rule
def hashtable_lookup(b: Builder, op: ops.HashtableLookup) -> list[Value]:
    rows = [b.expand_dims(value, 0) for value in (op.keys, op.ids)]
    first, after = (node(b, name, rows, rows[1].type)[0] for name in ("LowerBound", "UpperBound"))
    hits = first < after
    zero = b.constant(b"" if op.x.dtype is DType.STRING else 0, op.x.dtype)
    blank = b.fill([1, *b.dims(op.x)[1:]], zero)
    places = b.select(hits, first, b.scalar(b.dim(op.x, 0)))
    # A node, so that the table stays the only weight.
    table = node(b, "ConcatV2", [op.x, blank, b.constant(0)], op.x.type.with_shape(None))
    found = b.add(ops.Gather(table, places), op.output.type)
    return [found, b.cast(hits, DType.UINT8)]


def _bytes_of_rows(b: Builder, x: Value, rows: int | Value) -> Value:
    x = b.cast(x, DType.UINT8) if x.dtype is DType.BOOL else x
    return b.reshape(b.add(ops.Bitcast(x, DType.UINT8)), [rows, -1])


@rule
def lsh_projection(b: Builder, op: ops.LshProjection) -> Value:
    if op.x.dtype is DType.STRING:
        raise UnsupportedError("LSH_PROJECTION of strings hashes the way a .tflite stores them")
    (functions, bits), rows = b.dims(op.seeds), b.dim(op.x, 0)
    count = functions * bits
    seeds = op.seeds if op.seeds.constant is None else pinned(b, op.seeds.constant)
    seeds = b.tile(b.expand_dims(_bytes_of_rows(b, seeds, count), 1), [1, rows, 1])
    items = b.tile(b.expand_dims(_bytes_of_rows(b, op.x, rows), 0), [count, 1, 1])
    keys = b.reshape(b.concat([seeds, items], 2), [count * rows, -1])
    method = b.constant(b"farmhash64", DType.STRING)
    hashes = node(b, "Fingerprint", [keys, method], keys.type.with_shape((keys.shape[0], 8)))
    terms = b.reshape(b.cast(b.add(ops.Bitcast(hashes, DType.INT64)), DType.FLOAT64), [count, rows])
    for weights in op.weights:
        terms = terms * b.cast(weights, DType.FLOAT64)
    signs = b.cast(b.sum(terms, 1) > 0, DType.INT32)
    if op.type == 2:
        return signs
    digits = b.concat(
        [b.expand_dims(b.range(functions), 1), b.reshape(signs, [functions, bits])], 1
    )
    return b.sum(node(b, "LeftShift", [digits, bits - b.range(bits + 1)], digits.type), 1)


def _words(b: Builder, text: Value) -> Value:
    """The kernel never splits at the first byte, and drops a first word that a space leads.

    Unless that word is the only one, which it keeps together with the space.
    """

    def replaced(x: Value, pattern: str) -> Value:
        return node(b, "StaticRegexReplace", [x], x.type, pattern=pattern, rewrite="")

    def split(x: Value, separators: bytes) -> Value:
        types = [TensorType(DType.INT64, None), _WORDS.refreshed(), TensorType(DType.INT64, (2,))]
        return nodes(b, "StringSplit", [x, b.constant(separators, DType.STRING)], types)[1]

    word = rf"[^{_SPACE[1:]}"
    words = split(replaced(text, rf"^{_SPACE}{word}*{_SPACE}"), b" \t\n\v\f\r")
    pattern = {"pattern": rf"{_SPACE}{word}*"}
    is_whole = node(b, "StaticRegexFullMatch", [text], text.type.with_dtype(DType.BOOL), **pattern)
    return b.cond(is_whole, lambda: [text], lambda: [words])[0]


@rule
def skip_gram(b: Builder, op: ops.SkipGram) -> Value:
    patterns = list(islice(op.patterns(), _MOST_PATTERNS + 1))
    if len(patterns) > _MOST_PATTERNS:
        raise UnsupportedError(f"each word would start more than {_MOST_PATTERNS} skip-grams")
    # A shorter n-gram repeats its last position, and leaves those words out.
    offsets = np.array([[*p, *[p[-1]] * (op.ngram_size - len(p))] for p in patterns], np.int32)
    offsets = offsets.reshape(len(patterns), op.ngram_size)
    present = np.diff(offsets, prepend=-1) > 0
    words = _words(b, b.reshape(op.x, [-1])[:1])
    count = b.scalar(b.dim(words, 0))
    starts = b.range(b.select(count < op.ngram_size, 0, count))
    positions = b.reshape(starts, [-1, 1, 1]) + offsets
    fits = b.add(ops.Where(positions[:, :, -1] < count))
    chosen = b.gather(words, b.add(ops.GatherNd(positions, fits)))
    shown = b.gather(b.constant(present), fits[:, 1])
    gaps = b.constant(np.array([b"", *[b" "] * (op.ngram_size - 1)], object))
    joined = node(b, "Add", [gaps, chosen], chosen.type)
    parts = b.select(shown, joined, b.constant(b"", DType.STRING))
    return node(b, "ReduceJoin", [parts, b.constant(1)], op.output.type)


RULES = [hashtable_lookup, lsh_projection, skip_gram]
