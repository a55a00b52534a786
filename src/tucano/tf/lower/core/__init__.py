"""The lowerings of the ops that most models use. Importing a file registers its ops."""

from __future__ import annotations

from tucano.tf.lower.core import (  # noqa: F401
    convolution,
    dense,
    diagonals,
    direct,
    einsum,
    elementwise,
    fake_quant,
    fused,
    indexing,
    reductions,
    shapes,
    slicing,
    spatial,
    special,
    stock,
    suppression,
    xla,
)
