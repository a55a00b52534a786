"""Searches and ranks."""

from __future__ import annotations

from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.ir import DType, Value
from tucano.lib import search
from tucano.lib.coordinates import unravel
from tucano.lib.sizes import as_size
from tucano.ops import Builder


@decomposes("LowerBound", "UpperBound")
def search_sorted(b: Builder, table: Value, values: Value, *, op: str, out_type: DType) -> Value:
    return b.cast(search.search_sorted(b, table, values, right=op == "UpperBound"), out_type)


@decomposes("InTopK", "InTopKV2")
def in_top_k(
    b: Builder, scores: Value, labels: Value, limit: Value | None = None, *, k: int = 0
) -> Value:
    return search.in_top_k(b, scores, labels, as_size(b, limit) if limit else k)


@decomposes("NthElement")
def nth_element(b: Builder, x: Value, n: Value, *, reverse: bool) -> Value:
    return search.nth_element(b, x, as_size(b, n), descending=reverse)


@decomposes("ListDiff")
def list_difference(b: Builder, x: Value, y: Value, *, out_idx: DType) -> list[Value]:
    kept = search.positions_not_in(b, x, y)
    return [b.gather(x, kept), b.cast(kept, out_idx)]


@decomposes("UnravelIndex")
def unravel_index(b: Builder, positions: Value, shape: Value) -> Value:
    return b.move_axis(unravel(b, positions, shape), -1, 0)
