"""The lookups, hashes and n-grams of early on-device text models."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from tucano.errors import InvalidModelError
from tucano.ir import Array, DType, Index, Op, Symbol, TensorType, Value
from tucano.ir.dims import fresh_dims


class HashtableLookup(Op, builtin="HASHTABLE_LOOKUP"):
    """For each id, the row of `x` whose key it is, else zeros; and whether there was one."""

    ids: Index
    # In ascending order.
    keys: Value
    x: Value

    undefined_on = ""

    def infer(self) -> list[TensorType]:
        ids = self.ids.dims(1)
        return [self.x.type.with_shape((*ids, *self.x.shape[1:])), TensorType(DType.UINT8, ids)]

    def evaluate(self, ids: Array, keys: Array, x: Array) -> Any:
        hits = np.isin(ids, keys)
        rows = np.full((len(ids), *x.shape[1:]), b"" if x.dtype == object else 0, x.dtype)
        rows[hits] = x[np.searchsorted(keys, ids[hits])]
        return [rows, hits]


class EmbeddingLookupSparse(
    Op, builtin="EMBEDDING_LOOKUP_SPARSE", options="EmbeddingLookupSparseOptions"
):
    """Adds up weighted rows of `x` along the last axis of a sparse tensor of ids, sorted by index.

    A `combiner` of 1 divides by the sum of the weights, and one of 2 by their norm.
    """

    ids: Index
    indices: Index
    dense_shape: Index
    weights: Value
    x: Value
    combiner: int = 0

    def infer(self) -> TensorType:
        rank = self.indices.dims(2)[1]
        if isinstance(rank, Symbol):
            return self.x.type.with_shape(None)
        sizes = self.dense_shape.elements or fresh_dims(rank)
        return self.x.type.with_shape((*sizes[:-1], *self.x.shape[1:]))

    def evaluate(self, ids: Array, indices: Array, shape: Array, weights: Array, x: Array) -> Any:
        def summed(rows: Array) -> Array:
            total = np.zeros((1, *shape[:-1], *rows.shape[1:]), x.dtype)
            np.add.at(total, (np.zeros_like(ids), *indices.T[:-1]), rows)
            return np.asarray(total[0])

        weights = weights.reshape(-1, *[1] * (x.ndim - 1))
        total = summed(x[ids] * weights)
        if self.combiner not in (1, 2):
            return total
        divisor = summed(weights) if self.combiner == 1 else np.sqrt(summed(np.square(weights)))
        return total / np.where(summed(np.ones_like(weights)) > 0, divisor, 1)


class LshProjection(Op, builtin="LSH_PROJECTION", options="LSHProjectionOptions"):
    """A bit for each seed: the sign of the weighted sum of the FarmHashes of seed and row.

    `type` 2 gives the bits; 1 packs each row of them into a number, behind the row's index.
    """

    seeds: Value
    x: Value
    # None or one. The kernel does not take an operand that is marked as absent.
    weights: list[Value]
    type: int = 0

    folds = False

    def infer(self) -> TensorType:
        if self.type not in (1, 2):
            raise InvalidModelError(f"there is no projection of type {self.type}")
        count, bits = self.seeds.dims(2)
        return TensorType(DType.INT32, (count if self.type == 1 else count * bits,))


class SkipGram(Op, builtin="SKIP_GRAM", options="SkipGramOptions"):
    """The n-grams of the first string, with up to `max_skip_size` words left out between two."""

    x: Value
    ngram_size: int = 0
    max_skip_size: int = 0
    include_all_ngrams: bool = False

    folds = False

    def patterns(self, start: tuple[int, ...] = (0,)) -> Iterator[tuple[int, ...]]:
        """The positions of an n-gram's words from its first. Each follows those that extend it."""
        if len(start) < self.ngram_size:
            for skip in range(self.max_skip_size + 1):
                yield from self.patterns((*start, start[-1] + 1 + skip))
        if len(start) == self.ngram_size or self.include_all_ngrams:
            yield start

    def infer(self) -> TensorType:
        if not 0 < self.ngram_size <= 64:
            raise InvalidModelError(f"an n-gram cannot have {self.ngram_size} words")
        return TensorType(DType.STRING, (Symbol(),))
