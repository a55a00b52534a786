"""Matrix products, and the biases that are added to them."""

from __future__ import annotations

from tucano.frontends.tensorflow.lower.data_format import per_channel
from tucano.frontends.tensorflow.lower.registry import lowers
from tucano.ir import DType, Value
from tucano.lib.axes import ranked
from tucano.lib.matmul import matmul
from tucano.ops import Builder


@lowers("MatMul", "SparseMatMul")
def mat_mul(
    b: Builder, x: Value, y: Value, *, op: str, transpose_a: bool, transpose_b: bool
) -> Value:
    if op == "SparseMatMul":  # "sparse" is only a hint; either operand may be bfloat16
        x, y = b.cast(x, DType.FLOAT32), b.cast(y, DType.FLOAT32)
    return b.matmul(ranked(b, x, 2), ranked(b, y, 2), transpose_a, transpose_b)


@lowers("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def batch_mat_mul(
    b: Builder, x: Value, y: Value, *, adj_x: bool, adj_y: bool, Tout: DType | None = None
) -> Value:
    return matmul(b, b.cast(x, Tout or x.dtype), b.cast(y, Tout or y.dtype), adj_x, adj_y)


@lowers("BiasAdd", "BiasAddV1")
def bias_add(b: Builder, x: Value, bias: Value, *, data_format: str = "NHWC") -> Value:
    return x + per_channel(b, bias, x, data_format)
