"""Dense layers, embeddings, masking, and the layers that do nothing at inference."""

from __future__ import annotations

from typing import Any

from tucano.frontends.keras.annotations import conformed
from tucano.frontends.keras.architecture import leaves
from tucano.frontends.keras.arguments import numbers
from tucano.frontends.keras.calls import Call, Masked
from tucano.frontends.keras.layers.activations import activate
from tucano.frontends.keras.registry import in_ranks, layer, with_bias
from tucano.ir import DType, Value
from tucano.lib.einsum import einsum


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
    rows = b.gather(c.in_own_dtype(table) if c.keras_3 else c.real(table), ids)
    return Masked(rows, b.not_equal(inputs, 0) if mask_zero else None)


@layer("Masking")
def masking(c: Call, inputs: Value, *, mask_value: Any) -> Masked:
    b, blank = c.b, numbers("mask_value", mask_value)
    if inputs.dtype.is_float or not all(float(k).is_integer() for k in blank.flat):
        comparable = c.real(inputs)
    else:
        comparable = inputs if inputs.dtype.bits >= 32 else b.cast(inputs, DType.INT32)
    kept = b.any(b.not_equal(comparable, blank), -1, keep_dims=True)
    return Masked(b.select(kept, inputs, 0), b.squeeze(kept, -1))


@layer("Identity")
def identity(c: Call, inputs: Any) -> Any:
    conformed("inputs", list(leaves(inputs)), list[Value])
    return c.given["inputs"] if c.keras_3 else inputs


@layer("ActivityRegularization", keeps_mask=True, ignores=None)
def regularization(c: Call, inputs: Value) -> Value:
    return inputs


@layer(
    "Dropout",
    "AlphaDropout",
    "GaussianDropout",
    "GaussianNoise",
    *in_ranks("SpatialDropout#D"),
    keeps_mask=True,
    ignores=["rate", "noise_shape", "stddev", "data_format"],
    trains_differently=True,
)
def noise(c: Call, inputs: Value) -> Value:
    return inputs
