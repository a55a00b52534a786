"""Losses. A cross entropy gives its gradient too."""

from __future__ import annotations

from tucano import ops
from tucano.frontends.tensorflow.lower.registry import decomposes
from tucano.ir import Value
from tucano.lib.axes import ranked
from tucano.ops import Builder


@decomposes("L2Loss")
def l2_loss(b: Builder, x: Value) -> Value:
    return b.sum(b.square(x)) * 0.5


@decomposes("SoftmaxCrossEntropyWithLogits")
def cross_entropy(b: Builder, logits: Value, labels: Value) -> list[Value]:
    """The loss, and its gradient."""
    if logits.shape[-1:] == (1,):  # the operands broadcast
        logits = b.broadcast_to(logits, b.shape_of(logits + labels))
    loss = -b.sum(b.add(ops.LogSoftmax(logits)) * labels, -1)
    return [loss, b.add(ops.Softmax(logits)) - labels]


@decomposes("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(b: Builder, logits: Value, labels: Value) -> list[Value]:
    """A label out of range is an error, as on TensorFlow's CPU."""
    logits = ranked(b, logits, 2)
    on, off = b.constant(1, logits.dtype), b.constant(0, logits.dtype)
    hot = b.add(ops.OneHot(labels, b.scalar(b.dim(logits, 1)), on, off))
    loss = -b.gather(b.add(ops.LogSoftmax(logits)), labels, 1, batch_dims=1)
    return [loss, b.add(ops.Softmax(logits)) - hot]
