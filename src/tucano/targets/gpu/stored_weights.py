"""What the accelerator leaves, or gets wrong, where weights are stored in a narrow type."""

from __future__ import annotations

from tucano import ops
from tucano.ir import DType, Op, Value
from tucano.targets.target import Target, miscomputes, objects_to


def narrow_source(x: Value) -> Value | None:
    """The constant of which it is the DEQUANTIZE."""
    op = x.producer
    return op.x if isinstance(op, ops.Dequantize) and op.x.constant is not None else None


def has_expanded_integers(op: Op) -> bool:
    """Whether it is a dense layer with integer weights behind a DEQUANTIZE, which fails to load."""
    stored = narrow_source(op.weights) if isinstance(op, ops.FullyConnected) else None
    return stored is not None and stored.dtype.is_integer


class StoredWeights(Target):
    @objects_to
    def expanded_table(self, op: ops.Gather | ops.EmbeddingLookup) -> str | None:
        is_left = (table := narrow_source(op.x)) and table.dtype is DType.FLOAT16
        return "its table is float16 and its result is not" if is_left else None

    @miscomputes
    def table_blocks(self, op: ops.EmbeddingLookup) -> str | None:
        quantization = op.x.type.quantization
        return (
            "it aborts on a table in blocks" if quantization and quantization.block_size else None
        )

    @miscomputes
    def table_scale(self, op: ops.EmbeddingLookup) -> str | None:
        quantization = op.x.type.quantization
        is_wrong = quantization and quantization.per_tensor and op.x.shape[0] != 1
        return "it needs a scale for each row" if is_wrong and op.output.dtype.is_float else None
