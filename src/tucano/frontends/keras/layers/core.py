"""Dense layers, embeddings, masking, and the layers that do nothing."""

from __future__ import annotations

from typing import Any

import numpy as np

from tucano.frontends.keras.annotations import conformed
from tucano.frontends.keras.architecture import leaves
from tucano.frontends.keras.arguments import numbers
from tucano.frontends.keras.calls import Call, Masked, dtype_named
from tucano.frontends.keras.layers.activations import activate
from tucano.frontends.keras.registry import layer, with_bias
from tucano.ir import DType, Value
from tucano.lib.einsum import einsum
from tucano.lib.indexing import from_end


@layer("Dense", slots=with_bias("kernel"), keeps_mask=True, ignores=["units", "use_bias"])
def dense(c: Call, inputs: Value, *, activation: Any) -> Value:
    return activate(c, c.biased(c.b.matmul(c.real(inputs), c.weight("kernel"))), activation)


@layer(
    "EinsumDense",
    slots=lambda config: ["kernel", "bias"] if config.get("bias_axes") else ["kernel"],
    ignores=["output_shape", "bias_axes"],
)
def einsum_dense(c: Call, inputs: Value, *, equation: str, activation: Any) -> Value:
    product = einsum(c.b, equation, [c.real(inputs), c.weight("kernel")])
    return activate(c, c.biased(product), activation)


@layer("Embedding", slots=lambda _: ["embeddings"], ignores=["output_dim"], autocasts=False)
def embedding(c: Call, inputs: Value, *, mask_zero: bool) -> Masked:
    b, table = c.b, c.layer.weights["embeddings"]
    ids = inputs if inputs.dtype is DType.INT64 else b.cast(inputs, DType.INT32)
    if c.keras_3 and inputs.dtype.kind not in "ub":  # in Keras 2, a negative id is an error
        ids = from_end(b, ids, b.dim(table, 0))
    rows = b.gather(c.in_own_dtype(table) if c.keras_3 else c.real(table), ids)
    return Masked(rows, b.not_equal(inputs, 0) if mask_zero else None)


@layer(
    "ReversibleEmbedding",
    slots=lambda config: (
        ["embeddings"] if config["tie_weights"] else ["embeddings", "reverse_embeddings"]
    ),
    ignores=["output_dim"],
    autocasts=False,
)
def reversible_embedding(
    c: Call,
    inputs: Value,
    reverse: bool = False,
    *,
    mask_zero: bool,
    tie_weights: bool,
    reverse_dtype: str | None = None,
    logit_soft_cap: float | None = None,
) -> Masked | Value:
    if not reverse:
        return embedding(c, inputs, mask_zero=mask_zero)
    b, kernel = c.b, c.weight("embeddings" if tie_weights else "reverse_embeddings")
    x = c.real(inputs)
    if reverse_dtype:
        c.gives, rounded = dtype_named(reverse_dtype), c.tracer.computed_as(reverse_dtype)
        wide = rounded if rounded is DType.FLOAT64 else DType.FLOAT32
        x, kernel = (b.cast(b.cast(operand, rounded), wide) for operand in (inputs, kernel))
    logits = b.matmul(x, kernel, adj_y=bool(tie_weights))
    return b.tanh(logits / logit_soft_cap) * logit_soft_cap if logit_soft_cap else logits


@layer("Masking")
def masking(c: Call, inputs: Value, *, mask_value: Any) -> Masked:
    b, blank = c.b, numbers("mask_value", mask_value)
    if inputs.dtype.is_float or not all(float(k).is_integer() for k in blank.flat):
        comparable = c.real(inputs)
    else:
        comparable = inputs if inputs.dtype.bits >= 32 else b.cast(inputs, DType.INT32)
    kept = b.any(b.not_equal(comparable, blank), -1, keep_dims=True)
    # Keras 2 multiplies by the mask, which makes NaN of an infinity.
    filler = 0 if c.keras_3 or np.isfinite(blank).all() else np.where(np.isinf(blank), np.nan, 0)
    return Masked(b.select(kept, inputs, filler), b.squeeze(kept, -1))


@layer("Identity")
def identity(c: Call, inputs: Any) -> Any:
    conformed("inputs", list(leaves(inputs)), list[Value])
    return c.given["inputs"] if c.keras_3 else inputs


@layer("ActivityRegularization", keeps_mask=True, ignores=None)
def regularization(c: Call, inputs: Value) -> Value:
    return inputs
