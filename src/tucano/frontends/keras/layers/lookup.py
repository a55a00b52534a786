"""Layers that look integers and strings up in a vocabulary."""

from __future__ import annotations

from typing import Any

import numpy as np

from tucano import ops
from tucano.errors import UnsupportedError
from tucano.frontends.keras.annotations import EXPORT_INSTEAD, misfit
from tucano.frontends.keras.calls import Call
from tucano.frontends.keras.layers.preprocessing import encoded
from tucano.frontends.keras.registry import layer
from tucano.ir import DType, Value
from tucano.lib.search import search_sorted
from tucano.ops import Builder

_ABSENT = -2


@layer(
    "IntegerLookup",
    "StringLookup",
    slots=None,
    ignores=["vocabulary_dtype", "vocabulary_size", "has_input_vocabulary", "idf_weights"],
    autocasts=False,
)
def lookup(
    c: Call,
    inputs: Value,
    *,
    num_oov_indices: int,
    oov_token: Any,
    mask_token: Any,
    output_mode: str,
    max_tokens: int | None,
    pad_to_max_tokens: bool = False,
    vocabulary: Any = None,
    encoding: str | None = None,
    oov_method: str = "floormod",
) -> Value:
    """The numbers go to the mask token, the unknown tokens, and the vocabulary, in this order."""
    b, is_text = c.b, c.layer.kind == "StringLookup"
    if not isinstance(vocabulary, list | np.ndarray) or not len(vocabulary):
        raise UnsupportedError("the file does not hold its vocabulary", EXPORT_INSTEAD)
    if output_mode not in ("int", "one_hot", "multi_hot", "count"):
        raise UnsupportedError(f"its output_mode is {output_mode!r:.30}", EXPORT_INSTEAD)
    if num_oov_indices > 1 and (is_text or oov_method != "floormod"):
        raise UnsupportedError("it hashes unknown tokens", "Use num_oov_indices=1.")
    if not num_oov_indices:
        b.note("warning", "an unknown token gives -1, where Keras raises an error")

    def key(token: Any) -> Any:
        if is_text and not isinstance(token, str):
            raise UnsupportedError("its vocabulary is not saved as text", EXPORT_INSTEAD)
        try:
            return token.encode(encoding or "utf-8") if is_text else int(token)
        except (LookupError, TypeError, ValueError) as error:  # an unknown encoding, or no number
            raise misfit(f"it cannot look up the token {token!r:.40} ({error})") from None

    masks = [] if mask_token is None else [key(mask_token)]
    first_unknown = len(masks) if output_mode == "int" else 0
    special = masks[:first_unknown] + [key(oov_token) for _ in range(num_oov_indices)]
    tokens = [key(token) for token in vocabulary]
    tokens = tokens[len(special) :] if tokens[: len(special)] == special else tokens
    numbers = {token: number for number, token in enumerate(tokens, len(special))}
    numbers |= dict.fromkeys(masks, first_unknown - 1)

    x = inputs if is_text else b.cast(inputs, DType.INT64)
    found = _find_text(c, numbers, x) if is_text else _find_integers(b, numbers, x)
    unknown: Value | int = first_unknown if num_oov_indices else -1
    if num_oov_indices > 1:
        unknown = x % num_oov_indices + first_unknown
    ids = b.select(b.equal(found, _ABSENT), unknown, found)
    if output_mode == "int":
        return ids
    count = max_tokens if pad_to_max_tokens and max_tokens else len(special) + len(tokens)
    return encoded(c, ids, count, output_mode, DType.INT64 if c.keras_3 else DType.FLOAT32)


def _find_integers(b: Builder, numbers: dict[int, int], x: Value) -> Value:
    keys, values = (
        b.constant(column, DType.INT64) for column in np.array(sorted(numbers.items())).T
    )
    places = search_sorted(b, keys[None], b.reshape(x, [1, -1]))
    places = b.reshape(b.minimum(places, len(numbers) - 1), b.dims(x))
    return b.select(b.equal(b.gather(keys, places), x), b.gather(values, places), _ABSENT)


def _find_text(c: Call, numbers: dict[bytes, int], x: Value) -> Value:
    def table(b: Builder) -> Value:
        return b.add(ops.Hashtable(c.tracer.tables.index(c.layer), DType.STRING, DType.INT64))

    if c.layer not in c.tracer.tables:
        c.tracer.tables.append(c.layer)
        first = Builder(c.tracer.initializer)
        first.origins = c.b.origins
        keys = first.constant(np.array(list(numbers), object))
        values = first.constant(list(numbers.values()), DType.INT64)
        first.add_all(ops.HashtableImport(table(first), keys, values))
    return c.b.add(ops.HashtableFind(table(c.b), x, c.b.constant(_ABSENT, DType.INT64)))
