"""The string ops that need no look at a string's bytes, which no kernel gives."""

from __future__ import annotations

import numpy as np

from tucano import ops
from tucano.errors import UnsupportedError
from tucano.frontends.tensorflow.lower.farmhash import fingerprint
from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.ir import DType, Value
from tucano.lib.bitwise import unsigned_remainder
from tucano.ops import Builder

_MOST_CLASSES = 1 << 16
_KEEP_ELEMENTS = ops.Reshape, ops.ExpandDims, ops.Squeeze, ops.Tile, ops.StridedSlice, ops.Slice


def _class_count(x: Value) -> int | None:
    """A number that every element is known to lie below, and not below zero."""
    while x.dtype.kind == "i" and x.dtype.bits >= 32:
        match op := x.producer:
            case ops.ArgReduction() if op.axis.ints and op.x.type.shape:
                size = op.x.shape[op.axis.ints[0]]
            case ops.TopK() if x is op.outputs[1] and op.x.type.shape:
                size = op.x.shape[-1]
            case _ if isinstance(op, (ops.Cast, *_KEEP_ELEMENTS)):
                x = op.data
                continue
            case _:
                return None
        return size if isinstance(size, int) and size <= _MOST_CLASSES else None
    return 2 if x.dtype is DType.BOOL else None


def _texts(b: Builder, numbers: np.ndarray) -> Value:
    return b.constant(numbers.astype(bytes).astype(object), DType.STRING)


@decomposes("AsString")
def as_string(b: Builder, x: Value, *, width: int) -> Value:
    """Of constants and of class numbers, which is how a classifier's head names its answer."""
    if x.dtype.is_integer and width < 0:
        if x.array is not None:
            return _texts(b, x.array)
        if count := _class_count(x):
            return b.gather(_texts(b, np.arange(count)), x)
    raise UnsupportedError("no kernel writes numbers as text")


def _number_behind(text: Value) -> Value | None:
    op = text.producer
    if isinstance(op, ops.TfOp) and op.name == "AsString" and op.attrs.get("width", -1) < 0:
        (number,) = op.operands
        return number if number.dtype.kind == "i" else None
    return None


@decomposes("StringToHashBucket", "StringToHashBucketFast", "StringToHashBucketStrong")
def hash_bucket(b: Builder, text: Value, *, op: str, num_buckets: int) -> Value:
    number = _number_behind(text)
    if num_buckets == 1:
        return b.full_like(number or text, 0, DType.INT64)
    if number is None or op != "StringToHashBucketFast":
        cause = "no kernel hashes strings"
        raise UnsupportedError(cause, "Use one bucket for unknown words, or hash in the app.")
    hashes = fingerprint(b, b.reshape(number, [-1]))
    buckets = unsigned_remainder(b, hashes, b.constant(num_buckets, DType.INT64))
    return b.reshape(buckets, b.shape_of(number))
